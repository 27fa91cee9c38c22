/* One operation, from its place in the queue to its checked result. How the client hears of it is up to the
 * route, which holds the Submission until submission_free(). A submission keeps its place until its answer
 * has been sent, so the number of places also bounds the results in memory. */
#pragma once

#include "worker/worker.h"

typedef struct Submission Submission;

/* Either a result, or a refusal by the worker. */
typedef struct SubmissionOutcome {
    const Json *result;
    Reason reason;
    Buf *line; /* the result as text, which may be taken over */
    Refusal refusal;
    const char *message;
} SubmissionOutcome;

typedef struct SubmissionHooks {
    /* May be NULL. */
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
/* Cancels it, if it has not ended. */
void submission_free(Submission *submission);

/* Adds to the dispatch's text. Past a limit the submission ends instead. */
void submission_add_text(Submission *submission, const char *data, size_t length);
void submission_submit(Submission *submission);

/* These end the submission, and cancel what is running. A denial is a result, made by the worker. */
void submission_deny(Submission *submission, Reason reason, const char *message);
void submission_deny_too_large(Submission *submission);
void submission_refuse(Submission *submission, Refusal refusal, const char *message);

/* The submission with this id that has not ended, or NULL. */
Submission *submission_find(Worker *worker, const char *id);
/* For a submission that is waiting. If the registry remembers the cancel, a supervisor gets the submission at
 * once: it will refuse it, and the operation has its record and receipt like any other. */
void submission_cancel_waiting(Submission *submission, bool registry_remembers);

static inline bool submission_is_waiting(const Submission *submission) {
    return submission->ticket.line && !submission->ticket.running;
}

/* Starts as many as have a place. */
void submissions_advance(Worker *worker);
void submissions_end_all(Worker *worker);
/* Releases the submissions that submission_free() left to a timer, for a worker whose loop has stopped. */
void submissions_release_cooling(Worker *worker);

/* The HTTP status for a result of POST /v1/sandbox/ops. */
unsigned result_http_status(Reason reason);
