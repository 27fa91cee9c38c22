#include "worker/submission.h"

#include <search.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/protocol/result.h"

/* An ordinary dispatch is taken even when large ones have used up the memory for dispatches. */
#define SMALL_DISPATCH_BYTES (64 * KIB)

/* A supervisor whose client has gone needs a moment to give its slot back. */
#define COOLING_USEC (250 * USEC_PER_MSEC)

static int compare_ids(const void *a, const void *b) {
    return strcmp(((const Job *) a)->dispatch.identity.id, ((const Job *) b)->dispatch.identity.id);
}

Job *job_find(Worker *w, const char *id) {
    Job **found = tfind(&(Job){ .dispatch.identity.id = id }, &w->jobs_by_id, compare_ids);
    return found ? *found : NULL;
}

Job *job_new(Worker *w, const JobHooks *hooks, void *context) {
    Job *job = new0(Job);
    *job = (Job){ w, hooks, context };
    return job;
}

static void job_stop(Job *job) {
    Worker *w = job->worker;

    job->ended = true;
    link_done(&job->link);
    if (job->listed)
        tdelete(job, &w->jobs_by_id, compare_ids);
    job->listed = false;
    if (job_is_waiting(job))
        queue_leave(&w->operations, &job->ticket);
    w->dispatch_bytes -= job->charged_bytes;
    job->charged_bytes = 0;
    buf_done(&job->text);
}

static void job_release(void *context) {
    Job *job = context;
    Worker *w = job->worker;

    queue_leave(&w->operations, &job->ticket);
    if (job->started_usec > 0)
        standbys_replace(&w->standbys, job->has_run ? job->shape : NULL);
    timer_done(&job->cooling);
    dispatch_done(&job->dispatch);
    free(job->shape);
    free(job);
    jobs_advance(w);
}

void job_free(Job *job) {
    Worker *w = job->worker;
    bool was_running = link_is_active(&job->link);

    if (job->listed)
        w->metrics.results[REASON_CLIENT_DISCONNECTED]++;
    job_stop(job);
    if (was_running && !w->draining) {
        job->cooling = (Timer){ job_release, job };
        timer_set(&job->cooling, COOLING_USEC);
    } else
        job_release(job);
}

static void job_end(Job *job, const Outcome *outcome) {
    job_stop(job);
    if (outcome->result)
        job->worker->metrics.results[outcome->reason]++;
    job->hooks->on_outcome(job->context, outcome);
}

void job_refuse(Job *job, Refusal refusal, const char *message) {
    job_end(job, &(Outcome){ .refusal = refusal, .message = message ? message : refusal_message(refusal) });
}

void job_deny(Job *job, Reason reason, const char *message) {
    autoptr(json) Json *result = result_new(&job->dispatch.identity, reason, message);
    autodone(buf) Buf line = { 0 };

    json_set(result, "requestHash", json_new_hash(&job->dispatch.hash));
    line_append(&line, result);
    job_end(job, &(Outcome){ result, reason, &line });
}

static void deny_cancelled(Job *job) {
    job_deny(job, REASON_CANCELLED_BEFORE_START, "the operation was cancelled while it waited in the queue");
}

static void reject_evidence(Job *job, const char *findings) {
    log_error("the result of %s failed the evidence check: %s", job->dispatch.identity.id, findings);
    job->worker->metrics.evidence_rejections++;

    autofree char *message = xasprintf("the supervisor's result failed the evidence check: %s", findings);
    job_refuse(job, REFUSAL_EVIDENCE_REJECTED, message);
}

static void on_reply(void *context, const Json *result, Buf *line) {
    Job *job = context;
    Worker *w = job->worker;

    /* A result can close the gate, but only the health document opens it. */
    if (streq(json_string(json_find(result, "cutover.status")), "NO_GO"))
        w->gate_is_go = false;

    Reason reason = reason_from_name(json_string(json_get(result, "reason")));
    autofree char *findings = judge_result(&w->judge, result, &job->dispatch, job->started_usec);
    if (findings || reason == REASON_COUNT) {
        reject_evidence(job, findings ? findings : "reason is not one that the worker knows");
        return;
    }

    job->has_run = reason == REASON_NONE;
    if (reason_status(reason) != STATUS_DENIED && job->shape)
        histogram_add(&w->metrics.durations[job->dispatch.shape.kind], now_usec() - job->started_usec);
    if (job->cancelled && reason_status(reason) == STATUS_DENIED)
        deny_cancelled(job);
    else
        job_end(job, &(Outcome){ result, reason, line });
}

static void on_failure(void *context, LinkFailure failure, const char *message) {
    Job *job = context;

    if (failure == LINK_GARBLED)
        reject_evidence(job, message);
    else if (job->cancelled)
        deny_cancelled(job);
    else if (failure == LINK_LOST)
        job_deny(job, REASON_SUPERVISOR_LOST, message);
    else
        job_refuse(job, REFUSAL_SUPERVISOR_UNAVAILABLE, message);
}

static void on_event(void *context, const Json *event, const char *line, size_t length) {
    const Job *job = context;
    if (job->hooks->on_event)
        job->hooks->on_event(job->context, event, line, length);
}

/* The supervisor gets the client's own bytes, so requestHash is theirs too. */
static void job_send(Job *job, int standby_fd) {
    const char *first = memchr(job->text.data, '{', job->text.length);
    const char *last = memrchr(job->text.data, '}', job->text.length);

    job->started_usec = now_usec();
    job->link = (Link){
        .socket = &job->worker->supervisor,
        .controls = job->controls,
        .request = first,
        .request_length = (size_t) (last - first) + 1,
        .content_fd = job->content_fd,
        .on_event = on_event,
        .on_reply = on_reply,
        .on_failure = on_failure,
        .context = job,
    };
    link_start(&job->link, standby_fd);
}

void jobs_advance(Worker *w) {
    for (Ticket *ticket; (ticket = queue_next(&w->operations));) {
        Job *job = ticket->holder;
        Start start = START_COLD;

        if (worker_stage_obstacle(w)) {
            job_refuse(job, worker_stage_obstacle(w), NULL);
            continue;
        }
        int standby_fd = job->shape ? standbys_take(&w->standbys, job->shape, &start) : -1;
        w->metrics.starts[start]++;
        histogram_add(&w->metrics.queue_wait, now_usec() - job->submitted_usec);
        job_send(job, standby_fd);
    }
}

void job_cancel_waiting(Job *job, bool registry_remembers) {
    job->cancelled = true;
    queue_leave(&job->worker->operations, &job->ticket);
    if (registry_remembers)
        job_send(job, -1);
    else
        deny_cancelled(job);
}

void job_add_text(Job *job, const char *data, size_t length) {
    Worker *w = job->worker;
    size_t total = job->text.length + length;

    if (total > REQUEST_MAX_BYTES)
        job_deny_too_large(job);
    else if (total > SMALL_DISPATCH_BYTES && w->dispatch_bytes + length > DISPATCHES_MAX_BYTES)
        job_refuse(job, REFUSAL_QUEUE_FULL, "too many large dispatches are under way; try again shortly");
    else {
        buf_append(&job->text, data, length);
        job->charged_bytes += length;
        w->dispatch_bytes += length;
    }
}

void job_deny_too_large(Job *job) {
    autofree char *message = xasprintf("the request is larger than %s; upload large content with PUT",
                                       format_bytes(REQUEST_MAX_BYTES).text);
    job_deny(job, REASON_REQUEST_TOO_LARGE, message);
}

/* The evidence check needs none of them, and they can be as large as the text again. */
static void forget_arguments(Dispatch *d) {
    json_free(json_take(d->document, "args"));
    buf_done(&d->decoded);
    d->data = NULL;
    d->data_length = 0;
    d->argv = d->steps = d->viewport = d->egress = NULL;
}

static void job_enqueue(Job *job) {
    Worker *w = job->worker;
    Ticket *displaced;

    job->submitted_usec = now_usec();
    job->ticket.holder = job;
    int r = queue_enter(&w->operations, &job->ticket, job->dispatch.identity.org_id, &displaced);
    if (r < 0) {
        job_refuse(job, REFUSAL_QUEUE_FULL,
                   r == -EDQUOT ? "this organisation has its share of the queue; try again shortly" : NULL);
        return;
    }
    if (!tsearch(job, &w->jobs_by_id, compare_ids))
        abort();
    job->listed = true;
    if (displaced)
        job_refuse(displaced->holder, REFUSAL_QUEUE_FULL, NULL);
    jobs_advance(w);
}

void job_submit(Job *job) {
    Worker *w = job->worker;
    Verdict verdict = { 0 };

    /* What is well formed but not allowed goes on to a supervisor, so that the refusal is on record. */
    int r =
        dispatch_parse(buf_string(&job->text), job->text.length, job->content_fd, &job->dispatch, &verdict);
    if (r < 0 && (verdict.reason == REASON_INVALID_REQUEST || verdict.reason == REASON_REQUEST_TOO_LARGE))
        job_deny(job, verdict.reason, verdict.err.message);
    else if (worker_stage_obstacle(w))
        job_refuse(job, worker_stage_obstacle(w), NULL);
    else if (job_find(w, job->dispatch.identity.id))
        job_deny(job, REASON_DUPLICATE_OPERATION,
                 "an operation with this id is in flight; choose another id");
    else {
        job->shape = r < 0 ? NULL : standby_shape(&job->dispatch.shape);
        forget_arguments(&job->dispatch);
        job_enqueue(job);
    }
}

void jobs_end_all(Worker *w) {
    w->operations.limits.running = 0;
    while (w->jobs_by_id) {
        Job *job = *(Job **) w->jobs_by_id; /* a node starts with its key */
        job_refuse(job, REFUSAL_SHUTTING_DOWN,
                   job_is_waiting(job) ? "the worker stopped before the operation began"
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
