#include "worker/submission.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "worker/statuses.h"

/* A request up to this size is accepted even when large ones have used up DISPATCHES_MAX_BYTES. */
#define SMALL_REQUEST_BYTES (64 * KIB)

void submission_add_text(Submission *submission, const char *data, size_t length) {
    Worker *w = submission->worker;
    size_t total = submission->text.length + length;

    if (total > REQUEST_MAX_BYTES)
        submission_deny_too_large(submission);
    else if (total > SMALL_REQUEST_BYTES && w->dispatch_bytes + length > DISPATCHES_MAX_BYTES)
        submission_refuse(submission, REFUSAL_QUEUE_FULL,
                          "too many large dispatches are under way; try again shortly");
    else {
        buf_append(&submission->text, data, length);
        submission->charged_bytes += length;
        w->dispatch_bytes += length;
    }
}

void submission_submit(Submission *submission) {
    submission->way->submit(submission);
}

void submission_free(Submission *submission) {
    submission->way->free(submission);
}

static void on_event(void *context, const Json *event, const char *line, size_t length) {
    const Submission *submission = context;
    if (submission->hooks->on_event)
        submission->hooks->on_event(submission->context, event, line, length);
}

/* The supervisor gets the client's bytes unchanged, so the result's requestHash is the hash of what the
 * client sent. */
void submission_prepare_call(Submission *submission) {
    const char *first = memchr(submission->text.data, '{', submission->text.length);
    const char *last = memrchr(submission->text.data, '}', submission->text.length);

    submission->call = (SupervisorCall){
        .controls = submission->controls,
        .request = first,
        .request_length = (size_t) (last - first) + 1,
        .content_fd = submission->content_fd,
        .on_event = on_event,
        .context = submission,
    };
}

void submission_stop(Submission *submission, const SubmissionOutcome *outcome) {
    submission->ended = true;
    call_done(&submission->call);
    submission->way->stop(submission, outcome);
    submission->worker->dispatch_bytes -= submission->charged_bytes;
    submission->charged_bytes = 0;
    buf_done(&submission->text);
}

void submission_end(Submission *submission, const SubmissionOutcome *outcome) {
    submission_stop(submission, outcome);
    submission->hooks->on_outcome(submission->context, outcome);
}

void submission_end_with(Submission *submission, const Json *answer, Reason reason) {
    autodone(buf) Buf line = { 0 };

    line_append(&line, answer);
    submission_end(submission, &(SubmissionOutcome){ answer, reason, &line });
}

void submission_refuse(Submission *submission, Refusal refusal, const char *message) {
    submission_end(
        submission,
        &(SubmissionOutcome){ .refusal = refusal, .message = message ? message : refusal_message(refusal) });
}

void submission_deny(Submission *submission, Reason reason, const char *message) {
    autoptr(json) Json *denial = submission->way->denial_new(submission, reason, message);
    submission_end_with(submission, denial, reason);
}

void submission_deny_too_large(Submission *submission) {
    autofree char *message = xasprintf("the request is larger than %s; upload large content with PUT",
                                       format_bytes(REQUEST_MAX_BYTES).text);
    submission_deny(submission, REASON_REQUEST_TOO_LARGE, message);
}

void submission_reject_evidence(Submission *submission, const char *id, const char *findings) {
    log_error("the result of %s failed the evidence check: %s", id, findings);
    submission->worker->metrics.evidence_rejections++;

    autofree char *message = xasprintf("the supervisor's result failed the evidence check: %s", findings);
    submission_refuse(submission, REFUSAL_EVIDENCE_REJECTED, message);
}

void answer_outcome(Request *request, const SubmissionOutcome *outcome) {
    if (outcome->result)
        answer_line(request, strict_http_status(outcome->reason), outcome->line);
    else
        answer_refusal(request, outcome->refusal, outcome->message);
}
