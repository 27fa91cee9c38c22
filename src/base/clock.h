/* Time in microseconds. A deadline is a value of now_usec(), which reads the monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)

static inline uint64_t clock_usec(clockid_t clock) {
    struct timespec now = { 0 };
    clock_gettime(clock, &now);
    return (uint64_t) now.tv_sec * USEC_PER_SEC + (uint64_t) now.tv_nsec / 1000;
}

static inline uint64_t now_usec(void) {
    return clock_usec(CLOCK_MONOTONIC);
}

/* Returns the milliseconds until the deadline, rounded up, for use as poll()'s timeout. */
static inline int msec_until(uint64_t deadline_usec) {
    uint64_t now = now_usec();
    uint64_t left = deadline_usec > now ? (deadline_usec - now - 1) / USEC_PER_MSEC + 1 : 0;
    return left > INT32_MAX ? INT32_MAX : (int) left;
}
