/* A submission is a dispatch that the worker has accepted, from the queue to its checked result. The route
 * that made it decides how the client is answered, and holds it until submission_free().
 *
 * A submission keeps its place until its answer has been sent, so the number of places also bounds the number
 * of results in memory. */
#pragma once

#include "worker/worker.h"

typedef struct Submission Submission;

/* How a submission ended: with a result, or else with a refusal by the worker. */
typedef struct SubmissionOutcome {
    const Json *result;
    Reason reason;
    Buf *line; /* the result as text; the hook may take the buffer over */
    Refusal refusal;
    const char *message;
} SubmissionOutcome;

typedef struct SubmissionHooks {
    /* Called for each event that the supervisor sends. This hook may be NULL. */
    void (*on_event)(void *context, const Json *event, const char *line, size_t length);
    /* Called once, unless the submission is freed first. */
    void (*on_outcome)(void *context, const SubmissionOutcome *outcome);
} SubmissionHooks;

struct Submission {
    Worker *worker;
    const SubmissionHooks *hooks;
    void *context;

    /* The route sets these before submission_submit(). */
    Buf text;
    const char *controls;
    const int *content_fd;

    Dispatch dispatch;
    char *shape; /* NULL for a dispatch that is sure to be denied */
    Ticket ticket;
    SupervisorCall call;
    Timer cooling;
    LIST_ENTRY(Submission) cooling_entry;
    size_t charged_bytes;
    uint64_t submitted_usec, started_usec;
    bool listed, cancelled, ended, has_run;
};

Submission *submission_new(Worker *worker, const SubmissionHooks *hooks, void *context);
/* Gives the submission up. If its operation has not ended, this cancels it. */
void submission_free(Submission *submission);

/* Adds to the dispatch's text. If the text would exceed a limit, the submission ends instead. */
void submission_add_text(Submission *submission, const char *data, size_t length);
void submission_submit(Submission *submission);

/* These three end the submission, and cancel its operation if that is running. A denial gives the client a
 * result that the worker has made, and a refusal gives it no result. */
void submission_deny(Submission *submission, Reason reason, const char *message);
void submission_deny_too_large(Submission *submission);
void submission_refuse(Submission *submission, Refusal refusal, const char *message);

/* Returns the queued or running submission with this id, or NULL. */
Submission *submission_find(Worker *worker, const char *id);
/* Cancels a submission that is waiting for a place. If the registry remembers the cancel, the dispatch goes
 * to a supervisor at once. The supervisor denies it, and so the operation gets a record and a receipt like
 * any other. */
void submission_cancel_waiting(Submission *submission, bool registry_remembers);

/* Ends the waiting submissions that could save to this run, which is about to be deleted. */
void submissions_forget_run(Worker *worker, const char *org_id, const char *run_id);

static inline bool submission_is_waiting(const Submission *submission) {
    return submission->ticket.line && !submission->ticket.running;
}

/* Starts waiting submissions for as long as there are free places. */
void submissions_advance(Worker *worker);
/* Refuses every submission that is queued or running, and lets no other start. */
void submissions_end_all(Worker *worker);
/* Releases the submissions that submission_free() left to a timer, for a worker whose loop has stopped. */
void submissions_release_cooling(Worker *worker);

/* Returns the HTTP status with which POST /v1/sandbox/ops sends a result that has this reason. */
unsigned result_http_status(Reason reason);
