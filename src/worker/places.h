/* Works out how many operations may run at once: as many as the host has room for, less its open sessions.
 *
 * The registry counts the sessions, since they outlive the worker and end without its knowing. It is asked
 * again only when the count is likely to have changed, or keeps an operation waiting. So a session that is
 * idle wakes nothing. */
#pragma once

#include "shared/registry-client/query.h"
#include "worker/loop.h"
#include "worker/queue.h"

typedef struct Places {
    const Settings *settings;
    sd_event *event;
    Queue *queue;         /* whose limit is kept up to date */
    uint64_t concurrency; /* the operator's number, or 0 */
    void (*recounted)(void *context);
    void *context;

    uint64_t slots, memory_max_bytes; /* There are no places while slots is 0. */
    uint64_t sessions;
    uint64_t counted_usec; /* The count is at least as recent as this. */
    RegistryQuery *query;
    uint64_t asked_usec;
    Timer timer;
    bool is_due, is_withdrawn;
} Places;

/* Call this once the first members are set. Until the registry has answered, sessions are taken to hold all
 * the slots that they may. */
void places_start(Places *places);
/* memory_max_bytes is an operation's default limit, or 0 if that is not known. */
void places_set_host(Places *places, uint64_t slots, uint64_t memory_max_bytes);
/* Leaves no place, for good, and releases what the struct holds. It may be zeroed. */
void places_withdraw(Places *places);

/* Counts a session that has just opened. */
void places_add_session(Places *places);
/* Takes the count from counters that were asked for at this time, unless a later one is known. */
void places_take_counters(Places *places, const Json *counters, uint64_t asked_usec);
/* Asks the registry now. */
void places_recount(Places *places);
/* Asks the registry soon, if any session holds a place. */
void places_want_more(Places *places);
