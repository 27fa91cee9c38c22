/* What the worker last learned of the host: the supervisor's health document, and whether the registry
 * answers. Asking starts a supervisor, so no operation asks, and all who want to know at one time share one
 * answer. */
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
    void (*learned)(void *context); /* after each answer, before the waiters hear of it */
    void *context;

    Json *health; /* NULL if the supervisor gave none */
    bool registry_answers;
    uint64_t learned_usec; /* 0 before the first answer */

    SupervisorCall call;
    RegistryQuery *query;
    bool under_way;
    LIST_HEAD(, ProbeWaiter) waiters;
} Probe;

/* Asks, unless that is under way. */
void probe_refresh(Probe *probe);
/* The waiter is called, perhaps at once, when what is known is no older than this. */
void probe_await(Probe *probe, ProbeWaiter *waiter, uint64_t max_age_usec);
void probe_waiter_done(ProbeWaiter *waiter);
void probe_done(Probe *probe);

/* Why the host cannot run an operation, or REFUSAL_NONE. */
Refusal probe_obstacle(const Probe *probe);
