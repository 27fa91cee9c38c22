/* The state that the routes share. */
#pragma once

#include "worker/config.h"
#include "worker/gate.h"
#include "worker/judge.h"
#include "worker/metrics.h"
#include "worker/probe.h"

/* Of all dispatches that are being received, or are held until their result. */
#define DISPATCHES_MAX_BYTES (256 * MIB)

typedef struct Worker {
    sd_event *event;
    Settings settings;
    Config config;
    Http *http;

    Queue operations;
    Queue controls; /* requests that need a supervisor but no sandbox, and so should not wait for one */
    void *submissions_by_id;
    LIST_HEAD(, Submission) cooling; /* submissions whose client has gone, and that still hold a place */
    size_t dispatch_bytes;

    SupervisorSocket supervisor;
    Standbys standbys;
    Probe probe;
    Gate gate;
    Judge judge;
    Metrics metrics;

    uint64_t upload_max_bytes;
    bool draining, stopped;
    Timer drain_timer;
} Worker;

/* Cuts every connection, and releases all that the worker still holds. Accepts a partly built worker. */
void worker_done(Worker *w);

/* Why the worker's stage forbids operations at present, or REFUSAL_NONE. */
static inline Refusal worker_stage_obstacle(const Worker *w) {
    if (!w->config.production || w->gate.is_go || w->probe.learned_usec == 0)
        return REFUSAL_NONE;
    return w->probe.health ? REFUSAL_CUTOVER_NO_GO : REFUSAL_SUPERVISOR_UNAVAILABLE;
}
