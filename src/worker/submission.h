/* One operation, from its place in the queue to its checked result. How the client hears of it is up to the
 * route, which holds the Job until job_free(). A job keeps its place until its answer has been sent, so the
 * number of places also bounds the results in memory. */
#pragma once

#include "worker/worker.h"

typedef struct Job Job;

/* Either a result, or a refusal by the worker. */
typedef struct Outcome {
    const Json *result;
    Reason reason;
    Buf *line; /* the result as text, which may be taken over */
    Refusal refusal;
    const char *message;
} Outcome;

typedef struct JobHooks {
    /* May be NULL. */
    void (*on_event)(void *context, const Json *event, const char *line, size_t length);
    /* Called once, unless the job is freed first. */
    void (*on_outcome)(void *context, const Outcome *outcome);
} JobHooks;

struct Job {
    Worker *worker;
    const JobHooks *hooks;
    void *context;

    /* The route sets these before job_submit(). */
    Buf text;
    const char *controls;
    const int *content_fd;

    Dispatch dispatch;
    char *shape; /* NULL for a dispatch that is sure to be denied */
    Ticket ticket;
    Link link;
    Timer cooling;
    size_t charged_bytes;
    uint64_t submitted_usec, started_usec;
    bool listed, cancelled, ended, has_run;
};

Job *job_new(Worker *worker, const JobHooks *hooks, void *context);
/* Cancels it, if it has not ended. */
void job_free(Job *job);

/* Adds to the dispatch's text. Past a limit the job ends instead. */
void job_add_text(Job *job, const char *data, size_t length);
void job_submit(Job *job);

/* These end the job, and cancel what is running. A denial is a result, made by the worker. */
void job_deny(Job *job, Reason reason, const char *message);
void job_deny_too_large(Job *job);
void job_refuse(Job *job, Refusal refusal, const char *message);

/* The job with this id that has not ended, or NULL. */
Job *job_find(Worker *worker, const char *id);
/* For a job that is waiting. If the registry remembers the cancel, a supervisor gets the job at once: it will
 * refuse it, and the operation has its record and receipt like any other. */
void job_cancel_waiting(Job *job, bool registry_remembers);

static inline bool job_is_waiting(const Job *job) {
    return job->ticket.line && !job->ticket.running;
}

/* Starts as many as have a place. */
void jobs_advance(Worker *worker);
void jobs_end_all(Worker *worker);

/* The HTTP status for a result of POST /v1/sandbox/ops. */
unsigned result_http_status(Reason reason);
