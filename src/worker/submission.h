/* A submission is a request that the worker has accepted for a supervisor, from its first byte to its checked
 * answer. The route that made it decides how the client is answered, and holds it until submission_free().
 *
 * There are two ways for it to go. A dispatch goes through the queue to a new supervisor (queued.h), and a
 * request for an open session goes straight to that session (session-submission.h). */
#pragma once

#include "worker/worker.h"

typedef struct Submission Submission;

/* How a submission ended: with an answer of the protocol, or else with a refusal by the worker. */
typedef struct SubmissionOutcome {
    const Json *result; /* A session may also answer with a refusal of its own, or with a control's answer. */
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

/* What differs between the two ways. Each has a struct that begins with the Submission. */
typedef struct SubmissionWay {
    void (*submit)(Submission *submission);
    /* Makes the answer with which the worker denies the request itself. */
    Json *(*denial_new)(const Submission *submission, Reason reason, const char *message);
    /* Ends whatever is under way. The outcome is NULL if the submission was given up. */
    void (*stop)(Submission *submission, const SubmissionOutcome *outcome);
    void (*free)(Submission *submission);
} SubmissionWay;

struct Submission {
    Worker *worker;
    const SubmissionWay *way;
    const SubmissionHooks *hooks;
    void *context;

    /* The route sets these before submission_submit(). */
    Buf text;
    const char *controls;
    const int *content_fd;
    /* The route may set this before submission_free(). A session is cancelled if its opener never got the
     * answer. */
    bool is_delivered;

    SupervisorCall call;
    size_t charged_bytes;
    bool ended;
};

/* Adds to the request's text. If the text would exceed a limit, the submission ends instead. */
void submission_add_text(Submission *submission, const char *data, size_t length);
void submission_submit(Submission *submission);
/* Gives the submission up. If it has not ended, its supervisor sees the client hang up. */
void submission_free(Submission *submission);

/* These end the submission, and hang up on its supervisor. A denial gives the client an answer of the
 * protocol that the worker has made, and a refusal gives it none. */
void submission_deny(Submission *submission, Reason reason, const char *message);
void submission_deny_too_large(Submission *submission);
void submission_refuse(Submission *submission, Refusal refusal, const char *message);

/* Answers a request with the outcome as it stands. The status is 200 only if that is ok. */
void answer_outcome(Request *request, const SubmissionOutcome *outcome);

/* The rest is for the two ways. */

/* Fills in the submission's call, all but its socket and what follows a reply or a failure. */
void submission_prepare_call(Submission *submission);
void submission_stop(Submission *submission, const SubmissionOutcome *outcome);
void submission_end(Submission *submission, const SubmissionOutcome *outcome);
/* Ends the submission with an answer that the worker has made. */
void submission_end_with(Submission *submission, const Json *answer, Reason reason);
/* id is that of the operation or the session, for the log. */
void submission_reject_evidence(Submission *submission, const char *id, const char *findings);
