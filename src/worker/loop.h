/* Timers and watches on the default sd-event loop. Like allocation, these cannot fail short of running out of
 * memory, which ends the process. */
#pragma once

#include <systemd/sd-event.h>

#include "base/clock.h"
#include "base/macro.h"

typedef struct Timer {
    void (*expired)(void *context);
    void *context;
    sd_event_source *source;
} Timer;

/* Once, after this long. Replaces an earlier time. */
void timer_set(Timer *timer, uint64_t usec);
void timer_stop(Timer *timer);
void timer_done(Timer *timer);

typedef struct FdWatch {
    void (*ready)(void *context);
    void *context;
    sd_event_source *source;
} FdWatch;

/* With no events the watch rests, and does not report a hang-up either. */
void watch_set(FdWatch *watch, int fd, uint32_t events);
/* Must come before the descriptor is closed, and before the watch is set for another. */
void watch_done(FdWatch *watch);
