#include "worker/submission.h"

#include <search.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/protocol/result.h"

/* A dispatch up to this size is accepted even when large ones have used up DISPATCHES_MAX_BYTES. */
#define SMALL_DISPATCH_BYTES (64 * KIB)

/* A supervisor whose client has gone needs a moment to give its slot back. The submission keeps its place for
 * this long, so that the next operation does not find every slot taken. */
#define COOLING_USEC (250 * USEC_PER_MSEC)

static int compare_ids(const void *a, const void *b) {
    return strcmp(((const Submission *) a)->dispatch.identity.id,
                  ((const Submission *) b)->dispatch.identity.id);
}

Submission *submission_find(Worker *w, const char *id) {
    Submission **found =
        tfind(&(Submission){ .dispatch.identity.id = id }, &w->submissions_by_id, compare_ids);
    return found ? *found : NULL;
}

Submission *submission_new(Worker *w, const SubmissionHooks *hooks, void *context) {
    Submission *submission = new0(Submission);
    *submission = (Submission){ w, hooks, context };
    return submission;
}

static void submission_stop(Submission *submission) {
    Worker *w = submission->worker;

    submission->ended = true;
    call_done(&submission->call);
    if (submission->listed)
        tdelete(submission, &w->submissions_by_id, compare_ids);
    submission->listed = false;
    if (submission_is_waiting(submission))
        queue_leave(&w->operations, &submission->ticket);
    w->dispatch_bytes -= submission->charged_bytes;
    submission->charged_bytes = 0;
    buf_done(&submission->text);
}

static void submission_release(Submission *submission) {
    Worker *w = submission->worker;

    queue_leave(&w->operations, &submission->ticket);
    if (submission->started_usec > 0)
        standbys_replace(&w->standbys, submission->has_run ? submission->shape : NULL);
    dispatch_done(&submission->dispatch);
    free(submission->shape);
    free(submission);
    submissions_advance(w);
}

static void end_cooling(void *context) {
    Submission *submission = context;

    LIST_REMOVE(submission, cooling_entry);
    timer_done(&submission->cooling);
    submission_release(submission);
}

void submissions_release_cooling(Worker *w) {
    while (!LIST_EMPTY(&w->cooling))
        end_cooling(LIST_FIRST(&w->cooling));
}

void submission_free(Submission *submission) {
    Worker *w = submission->worker;
    bool was_running = call_is_active(&submission->call);

    if (submission->listed)
        w->metrics.results[REASON_CLIENT_DISCONNECTED]++;
    submission_stop(submission);
    if (was_running && !w->draining) {
        LIST_INSERT_HEAD(&w->cooling, submission, cooling_entry);
        submission->cooling = (Timer){ end_cooling, submission };
        timer_set(&submission->cooling, COOLING_USEC);
    } else
        submission_release(submission);
}

static void submission_end(Submission *submission, const SubmissionOutcome *outcome) {
    submission_stop(submission);
    if (outcome->result)
        submission->worker->metrics.results[outcome->reason]++;
    submission->hooks->on_outcome(submission->context, outcome);
}

void submission_refuse(Submission *submission, Refusal refusal, const char *message) {
    submission_end(
        submission,
        &(SubmissionOutcome){ .refusal = refusal, .message = message ? message : refusal_message(refusal) });
}

void submission_deny(Submission *submission, Reason reason, const char *message) {
    Result denial = result_start(&submission->dispatch.identity, reason, message);
    autodone(buf) Buf line = { 0 };

    denial.request_hash = hash_text(&submission->dispatch.hash);
    autoptr(json) Json *result = result_write(&denial);
    line_append(&line, result);
    submission_end(submission, &(SubmissionOutcome){ result, reason, &line });
}

static void deny_cancelled(Submission *submission) {
    submission_deny(submission, REASON_CANCELLED_BEFORE_START,
                    "the operation was cancelled while it waited in the queue");
}

static void reject_evidence(Submission *submission, const char *findings) {
    log_error("the result of %s failed the evidence check: %s", submission->dispatch.identity.id, findings);
    submission->worker->metrics.evidence_rejections++;

    autofree char *message = xasprintf("the supervisor's result failed the evidence check: %s", findings);
    submission_refuse(submission, REFUSAL_EVIDENCE_REJECTED, message);
}

static void on_reply(void *context, const Json *result, Buf *line) {
    Submission *submission = context;
    Worker *w = submission->worker;
    const Result fields = result_read(result);

    /* A result can shut the gate, but only the health document opens it. */
    if (streq(fields.cutover.status, "NO_GO"))
        w->gate.is_go = false;

    Reason reason = fields.reason;
    autofree char *findings =
        judge_result(&w->judge, result, &fields, &submission->dispatch, submission->started_usec);
    if (findings || reason == REASON_COUNT) {
        reject_evidence(submission, findings ? findings : "reason is not one that the worker knows");
        return;
    }

    submission->has_run = reason == REASON_NONE;
    if (reason_status(reason) != STATUS_DENIED && submission->shape)
        histogram_add(&w->metrics.durations[submission->dispatch.shape.kind],
                      now_usec() - submission->started_usec);
    if (submission->cancelled && reason_status(reason) == STATUS_DENIED)
        deny_cancelled(submission);
    else
        submission_end(submission, &(SubmissionOutcome){ result, reason, line });
}

static void on_failure(void *context, CallFailure failure, const char *message) {
    Submission *submission = context;

    if (failure == CALL_GARBLED)
        reject_evidence(submission, message);
    else if (submission->cancelled)
        deny_cancelled(submission);
    else if (failure == CALL_LOST)
        submission_deny(submission, REASON_SUPERVISOR_LOST, message);
    else
        submission_refuse(submission, REFUSAL_SUPERVISOR_UNAVAILABLE, message);
}

static void on_event(void *context, const Json *event, const char *line, size_t length) {
    const Submission *submission = context;
    if (submission->hooks->on_event)
        submission->hooks->on_event(submission->context, event, line, length);
}

/* The supervisor gets the client's bytes unchanged, so the result's requestHash is the hash of what the
 * client sent. */
static void submission_send(Submission *submission, int standby_fd) {
    const char *first = memchr(submission->text.data, '{', submission->text.length);
    const char *last = memrchr(submission->text.data, '}', submission->text.length);

    submission->started_usec = now_usec();
    submission->call = (SupervisorCall){
        .socket = &submission->worker->supervisor,
        .controls = submission->controls,
        .request = first,
        .request_length = (size_t) (last - first) + 1,
        .content_fd = submission->content_fd,
        .on_event = on_event,
        .on_reply = on_reply,
        .on_failure = on_failure,
        .context = submission,
    };
    call_start(&submission->call, standby_fd);
}

void submissions_advance(Worker *w) {
    for (Ticket *ticket; (ticket = queue_next(&w->operations));) {
        Submission *submission = ticket->holder;
        Start start = START_COLD;

        if (worker_stage_obstacle(w)) {
            submission_refuse(submission, worker_stage_obstacle(w), NULL);
            continue;
        }
        int standby_fd = submission->shape ? standbys_take(&w->standbys, submission->shape, &start) : -1;
        w->metrics.starts[start]++;
        histogram_add(&w->metrics.queue_wait, now_usec() - submission->submitted_usec);
        submission_send(submission, standby_fd);
    }
}

void submission_cancel_waiting(Submission *submission, bool registry_remembers) {
    submission->cancelled = true;
    queue_leave(&submission->worker->operations, &submission->ticket);
    if (registry_remembers)
        submission_send(submission, -1);
    else
        deny_cancelled(submission);
}

typedef struct RunSearch {
    const char *org_id, *run_id;
    Strv ids;
} RunSearch;

static void note_waiting_writer(const void *node, VISIT visit, void *context) {
    const Submission *submission = *(Submission *const *) node;
    const Dispatch *d = &submission->dispatch;
    RunSearch *search = context;

    if ((visit == postorder || visit == leaf) && submission_is_waiting(submission) && submission->shape &&
        kinds[d->shape.kind].has_output && streq(d->identity.org_id, search->org_id) &&
        streq(d->identity.run_id, search->run_id))
        strv_add(&search->ids, d->identity.id);
}

void submissions_forget_run(Worker *w, const char *org_id, const char *run_id) {
    RunSearch search = { org_id, run_id };

    twalk_r(w->submissions_by_id, note_waiting_writer, &search);
    STRV_FOREACH (id, &search.ids)
        submission_deny(submission_find(w, id), REASON_CANCELLED_BEFORE_START,
                        "the run was deleted while the operation waited in the queue");
    strv_done(&search.ids);
}

void submission_add_text(Submission *submission, const char *data, size_t length) {
    Worker *w = submission->worker;
    size_t total = submission->text.length + length;

    if (total > REQUEST_MAX_BYTES)
        submission_deny_too_large(submission);
    else if (total > SMALL_DISPATCH_BYTES && w->dispatch_bytes + length > DISPATCHES_MAX_BYTES)
        submission_refuse(submission, REFUSAL_QUEUE_FULL,
                          "too many large dispatches are under way; try again shortly");
    else {
        buf_append(&submission->text, data, length);
        submission->charged_bytes += length;
        w->dispatch_bytes += length;
    }
}

void submission_deny_too_large(Submission *submission) {
    autofree char *message = xasprintf("the request is larger than %s; upload large content with PUT",
                                       format_bytes(REQUEST_MAX_BYTES).text);
    submission_deny(submission, REASON_REQUEST_TOO_LARGE, message);
}

static void submission_enqueue(Submission *submission) {
    Worker *w = submission->worker;
    Ticket *displaced;

    submission->submitted_usec = now_usec();
    submission->ticket.holder = submission;
    int r =
        queue_enter(&w->operations, &submission->ticket, submission->dispatch.identity.org_id, &displaced);
    if (r < 0) {
        submission_refuse(submission, REFUSAL_QUEUE_FULL,
                          r == -EDQUOT ? "this organisation has its share of the queue; try again shortly"
                                       : NULL);
        return;
    }
    if (!tsearch(submission, &w->submissions_by_id, compare_ids))
        abort();
    submission->listed = true;
    if (displaced)
        submission_refuse(displaced->holder, REFUSAL_QUEUE_FULL, NULL);
    submissions_advance(w);
}

void submission_submit(Submission *submission) {
    Worker *w = submission->worker;
    Verdict verdict = { 0 };

    /* A dispatch that is well formed but not allowed still goes to a supervisor, so that its denial is
     * journalled. */
    int r = dispatch_parse(buf_string(&submission->text), submission->text.length, submission->content_fd,
                           &submission->dispatch, &verdict);
    if (r < 0 && (verdict.reason == REASON_INVALID_REQUEST || verdict.reason == REASON_REQUEST_TOO_LARGE))
        submission_deny(submission, verdict.reason, verdict.err.message);
    else if (worker_stage_obstacle(w))
        submission_refuse(submission, worker_stage_obstacle(w), NULL);
    else if (submission_find(w, submission->dispatch.identity.id))
        submission_deny(submission, REASON_DUPLICATE_OPERATION,
                        "an operation with this id is in flight; choose another id");
    else {
        submission->shape = r < 0 ? NULL : standby_shape(&submission->dispatch.shape);
        dispatch_forget_arguments(&submission->dispatch); /* The evidence check does not need them. */
        submission_enqueue(submission);
    }
}

void submissions_end_all(Worker *w) {
    w->operations.limits.running = 0;
    while (w->submissions_by_id) {
        /* A tsearch node begins with its key. */
        Submission *submission = *(Submission **) w->submissions_by_id;
        submission_refuse(submission, REFUSAL_SHUTTING_DOWN,
                          submission_is_waiting(submission)
                              ? "the worker stopped before the operation began"
                              : "the worker stopped, and cancelled the operation");
    }
}

unsigned result_http_status(Reason reason) {
    switch (reason) {
    case REASON_INVALID_REQUEST:
        return MHD_HTTP_BAD_REQUEST;
    case REASON_REQUEST_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case REASON_CAPACITY_EXHAUSTED:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case REASON_HOST_NOT_READY:
    case REASON_REGISTRY_UNAVAILABLE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_OK;
    }
}
