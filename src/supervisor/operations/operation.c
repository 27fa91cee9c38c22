#include "supervisor/operations/operation.h"

#include "base/alloc.h"
#include "base/log.h"
#include "shared/egress-rules/rules.h"
#include "shared/evidence/record.h"
#include "shared/journal/journal.h"
#include "shared/protocol/result.h"

Operation operation_new(Supervisor *s) {
    return (Operation){
        .s = s,
        .content_fd = -1,
        .content_bytes = NOT_GIVEN,
        .store_fd = -1,
        .stdin_fd = -1,
        .report_fd = -1,
        .outputs = BATCH_EMPTY,
        .logs = BATCH_EMPTY,
    };
}

int operation_fail(Operation *op, Reason reason, const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *message = xvasprintf(format, args);
    va_end(args);

    if (op->verdict.reason == REASON_NONE)
        (void) reject(&op->verdict, reason, "%s", message);
    return -ECANCELED;
}

static int admit(Operation *op) {
    Supervisor *s = op->s;
    const Dispatch *d = &op->dispatch;

    /* A wrong guess, or a changed policy, means a rebuild. */
    if (op->box && !sandbox_serves(op->box, s, &d->shape))
        sandbox_discard(&op->box, s);
    if (!op->box && sandbox_design(s, &d->shape, &op->box, &op->verdict) < 0)
        return -EINVAL;

    const Manifest *manifest = &s->policy->manifest;
    op->timeout_ms = range_clamp(manifest->timeout_ms, d->timeout_ms);
    op->capture.cap = range_clamp(manifest->stdio_max_bytes, d->stdio_max_bytes);
    op->capture.keeps_end = d->on_output_cap == OUTPUT_CAP_TRUNCATE;
    if (d->shape.network == NETWORK_OFF)
        return 0;

    int r = egress_narrow(manifest->egress, d->egress, &op->egress_rules, &op->verdict.err);
    return verdict_blame(&op->verdict, r == -EPERM ? REASON_NETWORK_NOT_PERMITTED : REASON_INVALID_REQUEST,
                         r);
}

static int enter_registry(Operation *op) {
    Verdict *v = &op->verdict;

    int r = supervisor_need_registry(op->s, v);
    if (r < 0)
        return r;
    r = registry_register(op->s->registry, &op->dispatch.identity, &v->err);
    op->is_registered = r >= 0;
    if (r == -EEXIST)
        return reject(v, REASON_DUPLICATE_OPERATION,
                      "an operation with this id is in flight; give each its own");
    if (r == -ECANCELED)
        return reject(v, REASON_CANCELLED_BEFORE_START, "this id was cancelled before its dispatch came");
    return verdict_blame(v, REASON_REGISTRY_UNAVAILABLE, r);
}

/* Registering comes before a cold launch, so that a repeated or cancelled id costs no sandbox and no slot. */
static int start(Operation *op) {
    if (admit(op) < 0)
        return -EINVAL;
    supervisor_milestone(op->s, "plan");
    if (enter_registry(op) < 0)
        return -EINVAL;
    supervisor_milestone(op->s, "register");
    if (!op->box->is_ready && sandbox_prepare(op->box, op->s, &op->verdict) < 0)
        return -EINVAL;
    return job_start(op);
}

/* A cancel that the registry has accepted decides the status, whatever else happened. After this none can. */
static void settle(Operation *op) {
    Verdict late = { 0 };

    if (supervisor_catch_up(op->s, &late) < 0)
        operation_fail(op, late.reason, "%s", late.err.message);
    if (!op->is_registered)
        return;

    int r = registry_settle(op->s->registry, &late.err);
    if (r == -ECANCELED && reason_status(op->verdict.reason) != STATUS_CANCELLED)
        (void) reject_interrupted(&op->verdict, REASON_CANCELLED);
    else if (r < 0)
        operation_fail(op, REASON_REGISTRY_UNAVAILABLE, "%s", late.err.message);
}

static void note_cleanup(Operation *op, int code, const Error *err) {
    if (code >= 0)
        return;
    log_error("%s", err->message);
    operation_fail(op, REASON_CLEANUP_FAILED, "%s", err->message);
}

static void finish(Operation *op) {
    Error err;

    note_cleanup(op, sandbox_reap(op->box, &err), &err);
    watch_conclude(op);
    supervisor_milestone(op->s, "reap");
    settle(op);
    supervisor_milestone(op->s, "settle");
    collect_files(op);
    supervisor_milestone(op->s, "collect");
    note_cleanup(op, sandbox_tear_down(op->box, &err), &err);
    supervisor_milestone(op->s, "teardown");
    collect_publish(op);
    supervisor_milestone(op->s, "publish");
}

static Json *record(Operation *op) {
    Json *result = report_result(op);
    autoptr(json) Json *entry = record_from_result(result);
    Json *receipt = supervisor_record(op->s, entry, sandbox_left_nothing(op->box));
    if (receipt) {
        json_set(result, "receipt", receipt);
        return result;
    }

    /* No verifier accepts an ok that nothing vouches for, so we do not claim one. */
    if (result_status(result) == STATUS_OK)
        result_set_outcome(result, REASON_REGISTRY_UNAVAILABLE,
                           "the operation ran and its outputs were saved, but the registry did not sign it");
    autoptr(json) Json *unsigned_entry = record_from_result(result);
    record_to_journal_unsigned(unsigned_entry);
    return result;
}

Json *operation_run(Operation *op) {
    if (op->verdict.reason != REASON_NONE)
        sandbox_discard(&op->box, op->s);
    else if (start(op) >= 0) {
        supervisor_milestone(op->s, "go");
        watch_run(op);
        supervisor_milestone(op->s, "run");
    }
    if (op->box)
        finish(op);
    else /* A refusal states the policy and the cutover gate too. */
        (void) supervisor_need_policy(op->s, &(Shape){ 0 }, &(Verdict){ 0 });

    Json *result = record(op);
    supervisor_milestone(op->s, "record");
    return result;
}

void operation_rehearse(Operation *op, void (*before_go)(const Sandbox *box, void *context), void *context) {
    Error err;

    if (admit(op) >= 0 && sandbox_prepare(op->box, op->s, &op->verdict) >= 0) {
        if (before_go)
            before_go(op->box, context);
        if (job_start(op) >= 0)
            watch_run(op);
    }
    if (!op->box)
        return;
    note_cleanup(op, sandbox_reap(op->box, &err), &err);
    watch_conclude(op);
    note_cleanup(op, sandbox_tear_down(op->box, &err), &err);
    if (op->s->registry && registry_release(op->s->registry, sandbox_left_nothing(op->box), &err) < 0)
        operation_fail(op, REASON_REGISTRY_UNAVAILABLE, "%s", err.message);
}

void operation_done(Operation *op) {
    batch_done(&op->outputs);
    batch_done(&op->logs);
    json_free(op->payload);
    strv_done(&op->limits_hit);
    buf_done(&op->report);
    capture_done(&op->capture);
    close_fd(&op->stdin_fd);
    close_fd(&op->report_fd);
    buf_done(&op->browser_input);
    entries_done(&op->checked_out);
    close_fd(&op->store_fd);
    json_free(op->egress_rules);
    sandbox_free(op->box);
    close_fd(&op->content_fd);
    dispatch_done(&op->dispatch);
}
