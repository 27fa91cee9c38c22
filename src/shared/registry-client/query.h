/* Questions to the registry, each on a connection of its own. The answers:
 *
 *   QUESTION_CANCEL      {id, state: "cancelling", "finished" or "unknown"}
 *   QUESTION_INSPECT     {id, state}, and by state:
 *                          "running", "cancelling", "finishing"   orgId, runId, correlationId, op, network,
 *                                                                 startedMs, pid, slot, subnet; and for a
 *                                                                 session that has opened, socket, records
 *                                                                 and lastHash
 *                          "finished"   finishedMs, and record and receipt, which are null once rotated away
 *                          "unknown"    cancelPending
 *   QUESTION_OPERATIONS  [{id, orgId, runId, op, network, state, startedMs, pid, slot}], oldest first
 *   QUESTION_LEASES      [{kind: "slot" or "subnet", name, state: "held", "standby" or "reclaiming", id}]
 *   QUESTION_COUNTERS    {operationsInFlight, ...}: the bus properties, each with a small first letter
 *
 * -EINVAL means a malformed id, and any other error that the registry cannot be reached. */
#pragma once

#include <systemd/sd-event.h>

#include "base/json.h"
#include "shared/host/settings.h"

typedef enum Question {
    QUESTION_CANCEL,
    QUESTION_INSPECT,
    QUESTION_OPERATIONS,
    QUESTION_LEASES,
    QUESTION_COUNTERS,
} Question;

/* Asks, and waits for the answer. id is NULL for the questions that take none. */
int registry_ask(const Settings *settings, Question question, const char *id, Json **ret, Error *err);
/* Asks QUESTION_CANCEL for a dispatch that the caller itself sent, no earlier than sent_usec on the monotonic
 * clock. The registry then does not take an earlier operation with the same id for this one. */
int registry_cancel_sent(const Settings *settings, const char *id, uint64_t sent_usec, Json **ret,
                         Error *err);

typedef struct RegistryQuery RegistryQuery;

/* This callback runs once, from the event loop, and may free the query. On failure, code is negative and
 * answer is NULL. The answer and the error last only until the callback returns. */
typedef void (*RegistryAnswered)(int code, const Json *answer, const Error *err, void *context);

int registry_query_start(const Settings *settings, sd_event *event, Question question, const char *id,
                         RegistryAnswered answered, void *context, RegistryQuery **ret, Error *err);
/* This is registry_cancel_sent() without the wait. */
int registry_cancel_start(const Settings *settings, sd_event *event, const char *id, uint64_t sent_usec,
                          RegistryAnswered answered, void *context, RegistryQuery **ret, Error *err);
/* A query may be freed before or after its answer, and may be NULL. */
void registry_query_free(RegistryQuery *query);
DEFINE_AUTOPTR(RegistryQuery, registry_query, registry_query_free)
