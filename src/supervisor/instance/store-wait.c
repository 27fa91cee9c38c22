#include "supervisor/instance/store-wait.h"

#include "base/clock.h"

#define LOOK_INTERVAL_USEC (2 * USEC_PER_MSEC)

static int look_or_pause(void *context, uint64_t pause_usec) {
    StoreWait *w = context;
    uint64_t now = now_usec();

    if (pause_usec > 0 && now >= w->lock_deadline_usec) {
        (void) reject(&w->stop, REASON_TIMEOUT, "waiting for others to finish with its run");
        return WAITER_STOPPED;
    }
    if (w->work_deadline_usec > 0 && now >= w->work_deadline_usec) {
        (void) reject(&w->stop, REASON_TIMEOUT, "copying files from its run");
        return WAITER_STOPPED;
    }
    if (pause_usec > 0)
        usleep((useconds_t) pause_usec);
    if (w->ignores_interruptions || now < w->next_look_usec)
        return 0;
    w->next_look_usec = now + LOOK_INTERVAL_USEC;
    return supervisor_catch_up(w->s, &w->stop) < 0 ? WAITER_STOPPED : 0;
}

Waiter store_waiter(StoreWait *wait) {
    return (Waiter){ look_or_pause, wait };
}
