#include "worker/loop.h"

#include "base/log.h"

DEFINE_AUTOPTR(sd_event, event, sd_event_unref)

static void must(int r) {
    if (r < 0) {
        log_error("the event loop failed: %s", strerror(-r));
        abort();
    }
}

static sd_event *default_loop(void) {
    sd_event *event;
    must(sd_event_default(&event));
    return event;
}

static int on_time(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    const Timer *timer = context;
    timer->expired(timer->context);
    return 0;
}

void timer_set(Timer *timer, uint64_t usec) {
    if (!timer->source) {
        autoptr(event) sd_event *event = default_loop();
        must(sd_event_add_time(event, &timer->source, CLOCK_MONOTONIC, UINT64_MAX, 1, on_time, timer));
    }
    /* Long timers may be a little late, so that they share wake-ups. */
    must(sd_event_source_set_time_accuracy(timer->source, usec / 16 + 1));
    must(sd_event_source_set_time(timer->source, now_usec() + usec));
    must(sd_event_source_set_enabled(timer->source, SD_EVENT_ONESHOT));
}

void timer_stop(Timer *timer) {
    if (timer->source)
        must(sd_event_source_set_enabled(timer->source, SD_EVENT_OFF));
}

void timer_done(Timer *timer) {
    timer->source = sd_event_source_disable_unref(timer->source);
}

static int on_io(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context) {
    const FdWatch *watch = context;
    watch->ready(watch->context);
    return 0;
}

void watch_set(FdWatch *watch, int fd, uint32_t events) {
    if (watch->source) {
        if (events)
            must(sd_event_source_set_io_events(watch->source, events));
        must(sd_event_source_set_enabled(watch->source, events ? SD_EVENT_ON : SD_EVENT_OFF));
    } else if (events) {
        autoptr(event) sd_event *event = default_loop();
        must(sd_event_add_io(event, &watch->source, fd, events, on_io, watch));
    }
}

void watch_done(FdWatch *watch) {
    watch->source = sd_event_source_disable_unref(watch->source);
}
