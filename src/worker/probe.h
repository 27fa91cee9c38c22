/* What the worker last learned of the host: the supervisor's health document, and whether the registry
 * answers. A health check is costly, because it launches trial sandboxes. So no operation asks for one, and
 * all the requests that wait at the same time share one answer. */
#pragma once

#include <sys/queue.h>

#include "shared/registry-client/query.h"
#include "worker/answer.h"
#include "worker/call.h"

typedef struct ProbeWaiter {
    void (*answered)(void *context);
    void *context;
    bool waiting;
    LIST_ENTRY(ProbeWaiter) entry;
} ProbeWaiter;

typedef struct Probe {
    const Settings *settings;
    sd_event *event;
    SupervisorSocket *socket;
    void (*learned)(void *context); /* called after each answer, before the waiters are */
    void *context;

    Json *health; /* NULL if the supervisor gave none */
    bool registry_answers;
    uint64_t learned_usec; /* 0 before the first answer */

    SupervisorCall call;
    RegistryQuery *query;
    bool under_way;
    LIST_HEAD(, ProbeWaiter) waiters;
} Probe;

/* Starts a health check, unless one is under way. */
void probe_refresh(Probe *probe);
/* Calls the waiter at once if the last answer is younger than max_age_usec, and otherwise after a new health
 * check. */
void probe_await(Probe *probe, ProbeWaiter *waiter, uint64_t max_age_usec);
void probe_waiter_done(ProbeWaiter *waiter);
void probe_done(Probe *probe);

/* Returns why the host cannot run an operation, or REFUSAL_NONE. */
Refusal probe_obstacle(const Probe *probe);
