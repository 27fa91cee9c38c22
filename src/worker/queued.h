/* A dispatch's way: through the queue, to a supervisor of its own.
 *
 * A dispatch keeps its place until its answer has been sent, so the number of places also bounds the number
 * of results in memory. That holds for the dispatch that opens a session too. The open session is then
 * counted in places.h. */
#pragma once

#include "worker/submission.h"

typedef struct Queued {
    Submission submission;
    char *org_id, *run_id; /* If set, the dispatch must open a session in this run. */

    Dispatch dispatch;
    char *shape; /* NULL for a dispatch that is sure to be denied */
    Ticket ticket;
    Timer cooling;
    LIST_ENTRY(Queued) cooling_entry;
    RegistryQuery *cancel;
    uint64_t submitted_usec, started_usec;
    bool listed, cancelled, has_run;
    bool has_opened;  /* The supervisor has said that a session is open. */
    bool is_accepted; /* The result has passed the check. */
} Queued;

Submission *queued_new(Worker *worker, const SubmissionHooks *hooks, void *context);
/* The same, for a dispatch that is denied unless it opens a session in this run. */
Submission *queued_new_opening(Worker *worker, const char *org_id, const char *run_id,
                               const SubmissionHooks *hooks, void *context);

/* Returns the waiting or running dispatch with this id, or NULL. */
Queued *queued_find(Worker *worker, const char *id);

static inline bool queued_is_waiting(const Queued *q) {
    return q->ticket.line && !q->ticket.running;
}

/* Cancels a dispatch that is waiting for a place. If the registry remembers the cancel, the dispatch goes to
 * a supervisor at once. The supervisor denies it, and so the operation gets a record and a receipt like any
 * other. */
void queued_cancel_waiting(Queued *q, bool registry_remembers);

/* Ends the waiting dispatches that could save to this run, which is about to be deleted. */
void queued_forget_run(Worker *worker, const char *org_id, const char *run_id);

/* Starts waiting dispatches for as long as there are free places. */
void queued_advance(Worker *worker);
/* Refuses every dispatch that is waiting or running, and lets no other start. */
void queued_end_all(Worker *worker);
/* Releases the dispatches that have outlasted their clients, for a worker whose loop has stopped. */
void queued_release_cooling(Worker *worker);
