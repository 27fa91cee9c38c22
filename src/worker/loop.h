/* Timers and descriptor watches on the default sd-event loop. Like allocation, these functions fail only when
 * memory runs out, and then they end the process. */
#pragma once

#include <systemd/sd-event.h>

#include "base/clock.h"
#include "base/macro.h"

typedef struct Timer {
    void (*expired)(void *context);
    void *context;
    sd_event_source *source;
} Timer;

/* Makes the timer expire once, after this long. Any time that was set earlier is replaced. */
void timer_set(Timer *timer, uint64_t usec);
void timer_stop(Timer *timer);
void timer_done(Timer *timer);

typedef struct FdWatch {
    void (*ready)(void *context);
    void *context;
    sd_event_source *source;
} FdWatch;

/* Calls ready() whenever one of these epoll events occurs. If events is 0 the watch is paused, and does not
 * even report a hang-up. */
void watch_set(FdWatch *watch, int fd, uint32_t events);
/* Call this before closing the descriptor, and before using the watch for another descriptor. */
void watch_done(FdWatch *watch);
