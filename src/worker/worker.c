#include "worker/worker.h"

#include "worker/queued.h"

void worker_done(Worker *w) {
    w->draining = true;
    places_withdraw(&w->places);
    w->controls.limits.running = 0;
    standbys_stop(&w->standbys);
    http_free(w->http);
    queued_release_cooling(w);
    session_sockets_done(&w->session_sockets);
    gate_done(&w->gate);
    probe_done(&w->probe);
    judge_done(&w->judge);
    timer_done(&w->drain_timer);
    timer_done(&w->handover_timer);
    sd_event_unref(w->event);
    settings_done(&w->settings);
}
