#include "worker/queued.h"

#include <search.h>

#include "base/alloc.h"
#include "base/log.h"
#include "shared/protocol/result.h"

/* A supervisor whose client has gone needs a moment to give its slot back. The dispatch keeps its place for
 * this long, so that the next operation does not find every slot taken. */
#define COOLING_USEC (250 * USEC_PER_MSEC)
/* How long the worker follows an opening whose client has gone. */
#define ABANDONED_USEC (60 * USEC_PER_SEC)

static int compare_ids(const void *a, const void *b) {
    return strcmp(((const Queued *) a)->dispatch.identity.id, ((const Queued *) b)->dispatch.identity.id);
}

Queued *queued_find(Worker *w, const char *id) {
    Queued **found = tfind(&(Queued){ .dispatch.identity.id = id }, &w->queued_by_id, compare_ids);
    return found ? *found : NULL;
}

static bool is_opening(const Queued *q) {
    return q->shape && kinds[q->dispatch.shape.kind].takes_steps;
}

static void stop(Submission *submission, const SubmissionOutcome *outcome) {
    Queued *q = (Queued *) submission;
    Worker *w = submission->worker;

    if (outcome ? outcome->result != NULL : q->listed)
        w->metrics.results[outcome ? outcome->reason : REASON_CLIENT_DISCONNECTED]++;
    if (q->listed)
        tdelete(q, &w->queued_by_id, compare_ids);
    q->listed = false;
    if (queued_is_waiting(q))
        queue_leave(&w->operations, &q->ticket);
}

static void release(Queued *q) {
    Worker *w = q->submission.worker;

    submission_stop(&q->submission, NULL);
    queue_leave(&w->operations, &q->ticket);
    if (q->started_usec > 0)
        standbys_replace(&w->standbys, q->has_run ? q->shape : NULL);
    registry_query_free(q->cancel);
    dispatch_done(&q->dispatch);
    free(q->shape);
    free(q->org_id);
    free(q->run_id);
    free(q);
    queued_advance(w);
}

static void end_cooling(void *context) {
    Queued *q = context;

    LIST_REMOVE(q, cooling_entry);
    timer_done(&q->cooling);
    release(q);
}

static void cool(Queued *q, uint64_t usec) {
    LIST_INSERT_HEAD(&q->submission.worker->cooling, q, cooling_entry);
    q->cooling = (Timer){ end_cooling, q };
    timer_set(&q->cooling, usec);
}

void queued_release_cooling(Worker *w) {
    while (!LIST_EMPTY(&w->cooling))
        end_cooling(LIST_FIRST(&w->cooling));
}

static void on_abandoned_cancelled(int code, UNUSED const Json *answer, const Error *err, void *context) {
    Queued *q = context;

    if (code < 0)
        log_warning("the session %s has no client, and stays until its idle time is over: %s",
                    q->dispatch.identity.id, err->message);
    timer_set(&q->cooling, COOLING_USEC);
}

static void cancel_abandoned(void *context, UNUSED const SubmissionOutcome *outcome) {
    Queued *q = context;
    Worker *w = q->submission.worker;
    Error err;

    if (!q->has_opened) {
        timer_set(&q->cooling, 0);
        return;
    }
    timer_set(&q->cooling, ABANDONED_USEC);
    int r = registry_query_start(&w->settings, w->event, QUESTION_CANCEL, q->dispatch.identity.id,
                                 on_abandoned_cancelled, q, &q->cancel, &err);
    if (r < 0)
        on_abandoned_cancelled(r, NULL, &err, q);
}

/* A hang-up could reach the supervisor just after the session has opened, and would then end nothing. Nor can
 * the id be cancelled unseen, because it may be another session's. So the worker waits for the answer in the
 * client's place, and cancels the session if it did open. */
static void abandon_opening(Queued *q) {
    static const SubmissionHooks hooks = { .on_outcome = cancel_abandoned };

    q->submission.hooks = &hooks;
    q->submission.context = q;
    cool(q, ABANDONED_USEC);
    if (q->submission.ended)
        cancel_abandoned(q, NULL);
}

static void give_up(Submission *submission) {
    Queued *q = (Queued *) submission;
    bool is_running = call_is_active(&submission->call);

    if (is_running ? is_opening(q) : q->has_opened && !(q->is_accepted && submission->is_delivered))
        abandon_opening(q);
    else if (is_running && !submission->worker->draining) {
        submission_stop(submission, NULL);
        cool(q, COOLING_USEC);
    } else
        release(q);
}

static Json *denial_new(const Submission *submission, Reason reason, const char *message) {
    const Dispatch *dispatch = &((const Queued *) submission)->dispatch;
    Result denial = result_start(&dispatch->identity, reason, message);

    denial.request_hash = hash_text(&dispatch->hash);
    return result_write(&denial);
}

static void deny_cancelled(Queued *q) {
    submission_deny(&q->submission, REASON_CANCELLED_BEFORE_START,
                    "the operation was cancelled while it waited in the queue");
}

static void on_reply(void *context, const Json *result, Buf *line) {
    Queued *q = context;
    Worker *w = q->submission.worker;
    const Result fields = result_read(result);
    Reason reason = fields.reason;

    gate_take_result(&w->gate, &fields);
    q->has_opened = is_opening(q) && fields.status == STATUS_OK;
    if (q->has_opened)
        places_add_session(&w->places);
    else if (reason == REASON_CAPACITY_EXHAUSTED)
        places_recount(&w->places); /* Someone may have opened sessions without this worker. */

    autofree char *findings = judge_result(&w->judge, result, &fields, &q->dispatch, q->started_usec);
    if (findings) {
        submission_reject_evidence(&q->submission, q->dispatch.identity.id, findings);
        return;
    }

    q->is_accepted = true;
    q->has_run = reason == REASON_NONE && !is_opening(q);
    if (reason_status(reason) != STATUS_DENIED && q->shape)
        histogram_add(&w->metrics.durations[q->dispatch.shape.kind], now_usec() - q->started_usec);
    if (q->cancelled && reason_status(reason) == STATUS_DENIED)
        deny_cancelled(q);
    else
        submission_end(&q->submission, &(SubmissionOutcome){ result, reason, line });
}

static void on_failure(void *context, CallFailure failure, const char *message) {
    Queued *q = context;

    if (failure == CALL_GARBLED)
        submission_reject_evidence(&q->submission, q->dispatch.identity.id, message);
    else if (q->cancelled)
        deny_cancelled(q);
    else if (failure == CALL_LOST)
        submission_deny(&q->submission, REASON_SUPERVISOR_LOST, message);
    else
        submission_refuse(&q->submission, REFUSAL_SUPERVISOR_UNAVAILABLE, message);
}

static void send_dispatch(Queued *q, int standby_fd) {
    SupervisorCall *call = &q->submission.call;

    q->started_usec = now_usec();
    submission_prepare_call(&q->submission);
    call->socket = &q->submission.worker->supervisor;
    call->on_reply = on_reply;
    call->on_failure = on_failure;
    call_start(call, standby_fd);
}

void queued_advance(Worker *w) {
    for (Ticket *ticket; (ticket = queue_next(&w->operations));) {
        Queued *q = ticket->holder;
        Start start = START_COLD;

        if (worker_stage_obstacle(w)) {
            submission_refuse(&q->submission, worker_stage_obstacle(w), NULL);
            continue;
        }
        /* A session is opened once for many steps, so it leaves the standbys to single operations. */
        int standby_fd = q->shape && !is_opening(q) ? standbys_take(&w->standbys, q->shape, &start) : -1;
        w->metrics.starts[start]++;
        histogram_add(&w->metrics.queue_wait, now_usec() - q->submitted_usec);
        send_dispatch(q, standby_fd);
    }
    if (w->operations.waiting > 0)
        places_want_more(&w->places);
}

void queued_cancel_waiting(Queued *q, bool registry_remembers) {
    q->cancelled = true;
    queue_leave(&q->submission.worker->operations, &q->ticket);
    if (registry_remembers)
        send_dispatch(q, -1);
    else
        deny_cancelled(q);
}

typedef struct RunSearch {
    const char *org_id, *run_id;
    Strv ids;
} RunSearch;

static void note_waiting_writer(const void *node, VISIT visit, void *context) {
    const Queued *q = *(Queued *const *) node;
    const Dispatch *d = &q->dispatch;
    RunSearch *search = context;

    if ((visit == postorder || visit == leaf) && queued_is_waiting(q) && q->shape &&
        kinds[d->shape.kind].has_output && streq(d->identity.org_id, search->org_id) &&
        streq(d->identity.run_id, search->run_id))
        strv_add(&search->ids, d->identity.id);
}

void queued_forget_run(Worker *w, const char *org_id, const char *run_id) {
    RunSearch search = { org_id, run_id };

    twalk_r(w->queued_by_id, note_waiting_writer, &search);
    STRV_FOREACH (id, &search.ids)
        submission_deny(&queued_find(w, id)->submission, REASON_CANCELLED_BEFORE_START,
                        "the run was deleted while the operation waited in the queue");
    strv_done(&search.ids);
}

static void enqueue(Queued *q) {
    Worker *w = q->submission.worker;
    Ticket *displaced;

    q->submitted_usec = now_usec();
    q->ticket.holder = q;
    int r = queue_enter(&w->operations, &q->ticket, q->dispatch.identity.org_id, &displaced);
    if (r < 0) {
        places_want_more(&w->places);
        submission_refuse(&q->submission, REFUSAL_QUEUE_FULL,
                          r == -EDQUOT ? "this organisation has its share of the queue; try again shortly"
                                       : NULL);
        return;
    }
    if (!tsearch(q, &w->queued_by_id, compare_ids))
        abort();
    q->listed = true;
    if (displaced)
        submission_refuse(displaced->holder, REFUSAL_QUEUE_FULL, NULL);
    queued_advance(w);
}

/* Returns how the dispatch disagrees with the path that it was sent to, or NULL. */
static const char *disagreement(const Queued *q) {
    const Identity *identity = &q->dispatch.identity;

    if (!q->org_id)
        return NULL;
    if (!streq(identity->op, SESSION_OP))
        return "op: must be \"session\" on this route";
    if (!streq(identity->org_id, q->org_id))
        return "orgId: is not the organisation in the path";
    return streq(identity->run_id, q->run_id) ? NULL : "runId: is not the run in the path";
}

static void submit(Submission *submission) {
    Queued *q = (Queued *) submission;
    Worker *w = submission->worker;
    Verdict verdict = { 0 };

    /* A dispatch that is well formed but not allowed still goes to a supervisor, so that its denial is
     * journalled. */
    int r = dispatch_parse(buf_string(&submission->text), submission->text.length, submission->content_fd,
                           &q->dispatch, &verdict);
    if (r < 0 && (verdict.reason == REASON_INVALID_REQUEST || verdict.reason == REASON_REQUEST_TOO_LARGE))
        submission_deny(submission, verdict.reason, verdict.err.message);
    else if (disagreement(q))
        submission_deny(submission, REASON_INVALID_REQUEST, disagreement(q));
    else if (worker_stage_obstacle(w))
        submission_refuse(submission, worker_stage_obstacle(w), NULL);
    else if (queued_find(w, q->dispatch.identity.id))
        submission_deny(submission, REASON_DUPLICATE_OPERATION,
                        "an operation with this id is in flight; choose another id");
    else {
        q->shape = r < 0 ? NULL : standby_shape(&q->dispatch.shape);
        dispatch_forget_arguments(&q->dispatch); /* The evidence check does not need them. */
        enqueue(q);
    }
}

Submission *queued_new(Worker *w, const SubmissionHooks *hooks, void *context) {
    static const SubmissionWay way = { submit, denial_new, stop, give_up };
    Queued *q = new0(Queued);

    q->submission = (Submission){ w, &way, hooks, context };
    return &q->submission;
}

Submission *queued_new_opening(Worker *w, const char *org_id, const char *run_id,
                               const SubmissionHooks *hooks, void *context) {
    Queued *q = (Queued *) queued_new(w, hooks, context);

    q->org_id = xstrdup(org_id);
    q->run_id = xstrdup(run_id);
    return &q->submission;
}

void queued_end_all(Worker *w) {
    places_withdraw(&w->places);
    while (w->queued_by_id) {
        /* A tsearch node begins with its key. */
        Queued *q = *(Queued **) w->queued_by_id;
        submission_refuse(&q->submission, REFUSAL_SHUTTING_DOWN,
                          queued_is_waiting(q) ? "the worker stopped before the operation began"
                                               : "the worker stopped, and cancelled the operation");
    }
}
