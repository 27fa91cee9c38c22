/* One operation, from its dispatch to its result. operation.c has the order of the steps. */
#pragma once

#include "shared/store/batch.h"
#include "supervisor/operations/capture.h"
#include "supervisor/sandbox/sandbox.h"

typedef struct Operation {
    Supervisor *s;
    Dispatch dispatch;
    int content_fd;         /* the pipe of the content control, or -1 */
    uint64_t content_bytes; /* or NOT_GIVEN */
    Verdict verdict;        /* the first thing that went wrong */

    /* Admission. */
    Sandbox *box;
    uint64_t timeout_ms;
    Json *egress_rules;
    bool is_registered;

    /* The job. */
    int store_fd;
    Entries checked_out;
    uint64_t read_bytes, read_total_bytes;
    Buf browser_input;
    const char *input; /* what is still to go into stdin_fd */
    size_t input_length;
    int stdin_fd, report_fd;
    uint64_t started_usec; /* 0 until go */

    /* What came of it. */
    Capture capture;
    Buf report;
    Strv limits_hit;
    Json *payload;
    Batch outputs, logs;
    bool outputs_saved, logs_saved;
} Operation;

Operation operation_new(Supervisor *s);
/* Runs the dispatch, unless the verdict is set already, and has the result recorded. It uses op->box, a
 * standby's sandbox, if that is what the dispatch needs. */
Json *operation_run(Operation *op);
/* For the readiness probe: runs the dispatch on a standby's lease, unregistered, and saves and records
 * nothing. before_go, which may be NULL, can look at the sandbox before it starts. */
void operation_rehearse(Operation *op, void (*before_go)(const Sandbox *box, void *context), void *context);
void operation_done(Operation *op);

/* Keeps the first reason. Returns -ECANCELED. */
PRINTF(3, 4) int operation_fail(Operation *op, Reason reason, const char *format, ...);

/* job.c: stages the inputs and opens the gate. Every refusal comes before that. */
int job_start(Operation *op);

/* watch.c: serves the running sandbox until it ends or must be ended. */
void watch_run(Operation *op);
/* Once it is reaped: takes the last output, and works out why it ended. */
void watch_conclude(Operation *op);
void watch_note_full(Operation *op, Area area);

/* collect.c: copies what is to be saved out of the workspace, and later publishes it. */
void collect_files(Operation *op);
void collect_publish(Operation *op);
int collect_open_store(Operation *op, Error *err);

/* report.c */
Json *report_result(const Operation *op);
/* Empty until the policy has been read. */
const Hash *report_manifest_hash(const Supervisor *s);
/* The fields that say which programs and policy this is. box may be NULL. */
void report_build(const Supervisor *s, const Sandbox *box, Json *object);
