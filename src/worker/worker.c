#include "worker/worker.h"

#include "worker/submission.h"

void worker_done(Worker *w) {
    w->draining = true;
    w->operations.limits.running = w->controls.limits.running = 0;
    standbys_stop(&w->standbys);
    http_free(w->http);
    submissions_release_cooling(w);
    gate_done(&w->gate);
    probe_done(&w->probe);
    judge_done(&w->judge);
    timer_done(&w->drain_timer);
    sd_event_unref(w->event);
    settings_done(&w->settings);
}
