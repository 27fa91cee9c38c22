/* PUT and GET of one artifact. Each is a sandboxed operation, whose bytes pass through a pipe and a small
 * buffer. The worker keeps the supervisor's end of the pipe open too, so that it can send the request again
 * to another supervisor. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fs.h"
#include "base/text.h"
#include "shared/protocol/control.h"
#include "shared/protocol/names.h"
#include "shared/worker-api/api.h"
#include "worker/routes.h"
#include "worker/submission.h"

#define BUFFER_BYTES (64 * KIB)

/* The client's network sets the pace, so a transfer asks for a long time. The policy lowers it to its
 * maximum. */
#define DEFAULT_TIMEOUT_MS (UINT64_C(24) * 3600 * 1000)

typedef struct Transfer {
    Request *request;
    Submission *submission;
    char *controls;
    Pipe pipe;
    FdWatch watch;
    Buf buffer;

    bool body_ended; /* for an upload: the whole body has arrived */

    /* The byte counts of a download. `announced` is NOT_GIVEN until the supervisor has sent the size. */
    uint64_t announced, received, sent;
    bool verified;
} Transfer;

/* File transfer tools look at nothing but the status, so here a result that is not ok is never a 200. */
static unsigned transfer_status(Reason reason) {
    switch (reason) {
    case REASON_NONE:
        return MHD_HTTP_OK;
    case REASON_PATH_NOT_ALLOWED:
        return MHD_HTTP_BAD_REQUEST;
    case REASON_UNKNOWN_OPERATION:
        return MHD_HTTP_FORBIDDEN;
    case REASON_ARTIFACT_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case REASON_TIMEOUT:
        return MHD_HTTP_GATEWAY_TIMEOUT;
    case REASON_DUPLICATE_OPERATION:
    case REASON_ARTIFACT_CONFLICT:
    case REASON_CANCELLED:
    case REASON_CANCELLED_BEFORE_START:
        return MHD_HTTP_CONFLICT;
    case REASON_WORKSPACE_QUOTA_EXCEEDED:
    case REASON_ARTIFACT_QUOTA_EXCEEDED:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case REASON_SHUTTING_DOWN:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return result_http_status(reason) == MHD_HTTP_OK ? MHD_HTTP_INTERNAL_SERVER_ERROR
                                                         : result_http_status(reason);
    }
}

static void answer_outcome(void *context, const SubmissionOutcome *outcome) {
    Transfer *t = context;

    watch_done(&t->watch);
    if (outcome->result)
        answer_line(t->request, transfer_status(outcome->reason), outcome->line);
    else
        answer_refusal(t->request, outcome->refusal, outcome->message);
}

/* The connection to the supervisor must close before the pipe does, or an upload that was cut short would
 * look complete. */
static void on_end(void *context) {
    Transfer *t = context;

    submission_free(t->submission);
    watch_done(&t->watch);
    pipe_done(&t->pipe);
    buf_done(&t->buffer);
    free(t->controls);
    free(t);
}

static void write_dispatch(const Routed *routed, OperationKind kind, Buf *out) {
    static const char *const argument_names[] = { "path", "offset",     "length", "executable",
                                                  "mode", "modifiedMs", NULL };
    autoptr(json) Json *dispatch = json_new_object();
    autofree char *id = id_generate("op_");

    json_set_string(dispatch, "id", id);
    json_set_string(dispatch, "correlationId", routed_text(routed, "id") ? routed_text(routed, "id") : id);
    json_set_u64(dispatch, "timeoutMs", DEFAULT_TIMEOUT_MS);
    json_set_string(dispatch, "op", kinds[kind].name);
    json_set_string(dispatch, "network", network_names[NETWORK_OFF]);
    json_set_array(dispatch, "allowedExecutables");

    Json *args = json_set_object(dispatch, "args");
    JSON_FOREACH (parameter, routed->parameters)
        json_set(list_find(argument_names, parameter->key) ? args : dispatch, parameter->key,
                 json_copy(parameter));
    json_format(dispatch, JSON_COMPACT, out);
}

static Transfer *transfer_new(const Routed *routed, const SubmissionHooks *hooks,
                              const RequestHooks *request_hooks, void (*on_pipe)(void *context)) {
    Transfer *t = new0(Transfer);
    *t = (Transfer){
        .request = routed->request,
        .submission = submission_new(routed->worker, hooks, t),
        .pipe = PIPE_CLOSED,
        .watch = { on_pipe, t },
        .announced = NOT_GIVEN,
    };
    request_attach(t->request, request_hooks, t);
    return t;
}

static void transfer_submit(Transfer *t, const Routed *routed, OperationKind kind, uint64_t upload_bytes) {
    bool is_upload = kind == OP_ARTIFACT_WRITE;

    if (pipe_open(&t->pipe) < 0 || fd_set_nonblocking(is_upload ? t->pipe.write : t->pipe.read) < 0) {
        submission_refuse(t->submission, REFUSAL_QUEUE_FULL,
                          "the worker is out of descriptors; try again shortly");
        return;
    }

    autoptr(json) Json *control = control_new(CONTROL_CONTENT);
    if (upload_bytes != LENGTH_UNKNOWN)
        json_set_u64(control, "bytes", upload_bytes);
    t->submission->controls = t->controls = json_to_string(control, JSON_COMPACT);
    t->submission->content_fd = is_upload ? &t->pipe.read : &t->pipe.write;
    write_dispatch(routed, kind, &t->submission->text);
    submission_submit(t->submission);
}

/* Uploads. */

static void fill_pipe(void *context) {
    Transfer *t = context;

    ssize_t n = t->buffer.length > 0 ? write(t->pipe.write, t->buffer.data, t->buffer.length) : 0;
    if (n > 0)
        buf_drop_front(&t->buffer, (size_t) n);

    watch_set(&t->watch, t->pipe.write, t->buffer.length > 0 ? EPOLLOUT : 0);
    if (t->buffer.length > 0)
        return;
    if (t->body_ended) {
        watch_done(&t->watch);
        close_fd(&t->pipe.write);
    } else
        request_resume(t->request);
}

static void on_upload_body(void *context, const char *data, size_t length) {
    Transfer *t = context;

    buf_append(&t->buffer, data, length);
    fill_pipe(t);
    if (t->buffer.length > 0)
        request_pause(t->request);
}

static void on_upload_complete(void *context) {
    Transfer *t = context;

    t->body_ended = true;
    fill_pipe(t);
}

void serve_upload(const Routed *routed) {
    static const SubmissionHooks hooks = { .on_outcome = answer_outcome };
    static const RequestHooks request_hooks = { on_upload_body, on_upload_complete, NULL, on_end,
                                                .ends_with_client = true };
    Transfer *t = transfer_new(routed, &hooks, &request_hooks, fill_pipe);
    uint64_t length = request_length(t->request), max = routed->worker->upload_max_bytes;

    /* The supervisor would refuse an oversized file too, but only after the client had sent all that fits. */
    if (length != LENGTH_UNKNOWN && length > max) {
        autofree char *message = xasprintf("the file has %" PRIu64 " bytes, and an artifact may have %s",
                                           length, format_bytes(max).text);
        submission_deny(t->submission, REASON_REQUEST_TOO_LARGE, message);
    } else
        transfer_submit(t, routed, OP_ARTIFACT_WRITE, length);
}

/* Downloads. The evidence arrives after the bytes. So a file that fits in the buffer is held back until its
 * result has passed the check. Of a larger file, the last byte is held back. */

static char *disposition_of(const char *path) {
    Buf value = { 0 };

    buf_append_string(&value, "attachment; filename*=UTF-8''");
    for (const char *c = path_basename(path); *c; c++) {
        bool plain = (*c >= '0' && *c <= '9') || (*c >= 'A' && *c <= 'Z') || (*c >= 'a' && *c <= 'z') ||
                     strchr("-._", *c);
        if (plain)
            buf_append(&value, c, 1);
        else
            buf_printf(&value, "%%%02X", (unsigned char) *c);
    }
    return buf_steal(&value);
}

/* Hostile code may have chosen the bytes, so the headers tell a browser to save them, and never to show or
 * run them. */
static void begin_answer(Transfer *t) {
    if (request_is_answered(t->request)) {
        request_resume(t->request);
        return;
    }

    autofree char *disposition =
        disposition_of(t->submission->dispatch.args.path ? t->submission->dispatch.args.path : "");
    request_answer_stream(t->request, "application/octet-stream", t->announced);
    request_add_header(t->request, "Content-Disposition", disposition);
    request_add_header(t->request, "Content-Security-Policy", "sandbox; default-src 'none'");
    request_add_header(t->request, OPERATION_HEADER, t->submission->dispatch.identity.id);
}

static void read_pipe(Transfer *t) {
    size_t wanted = min_u64(BUFFER_BYTES - t->buffer.length, t->announced - t->received);

    buf_reserve(&t->buffer, wanted);
    ssize_t n = wanted > 0 ? read(t->pipe.read, t->buffer.data + t->buffer.length, wanted) : 0;
    if (n > 0) {
        buf_commit(&t->buffer, (size_t) n);
        t->received += (uint64_t) n;
    }
}

static bool wants_more(const Transfer *t) {
    return !t->submission->ended && t->received < t->announced && t->buffer.length < BUFFER_BYTES;
}

static void on_pipe_readable(void *context) {
    Transfer *t = context;

    read_pipe(t);
    watch_set(&t->watch, t->pipe.read, wants_more(t) ? EPOLLIN : 0);
    if (request_is_answered(t->request) || (t->buffer.length == BUFFER_BYTES && t->received < t->announced))
        begin_answer(t);
}

static void on_download_event(void *context, const Json *event, UNUSED const char *line,
                              UNUSED size_t length) {
    Transfer *t = context;

    if (t->announced != NOT_GIVEN || !streq(json_string(json_get(event, "event")), "content"))
        return;
    t->announced = json_u64_or(json_get(event, "bytes"), NOT_GIVEN);
    if (t->announced != NOT_GIVEN)
        watch_set(&t->watch, t->pipe.read, EPOLLIN);
}

static void on_download_outcome(void *context, const SubmissionOutcome *outcome) {
    Transfer *t = context;
    bool ok = outcome->result && outcome->reason == REASON_NONE;

    watch_done(&t->watch);
    t->verified = ok && t->announced != NOT_GIVEN &&
                  json_u64_or(json_find(outcome->result, "payload.bytes"), NOT_GIVEN) == t->announced;
    if (t->verified || request_is_answered(t->request))
        begin_answer(t);
    else if (ok)
        answer_refusal(t->request, REFUSAL_EVIDENCE_REJECTED,
                       "payload.bytes is not the size that was announced");
    else
        answer_outcome(t, outcome);
}

static ssize_t on_download_read(void *context, char *data, size_t room) {
    Transfer *t = context;

    if (t->submission->ended && !t->verified)
        return -EBADMSG;
    if (t->sent == t->announced)
        return 0;

    read_pipe(t);
    size_t length = min_u64(min_u64(room, t->buffer.length), t->announced - t->sent - !t->verified);
    memcpy(data, t->buffer.data, length);
    buf_drop_front(&t->buffer, length);
    t->sent += length;
    if (length > 0)
        return (ssize_t) length;

    /* Once the result has come, every byte is already in the pipe, so an empty pipe means that the file is
     * short. */
    watch_set(&t->watch, t->pipe.read, wants_more(t) ? EPOLLIN : 0);
    return t->submission->ended ? -ENODATA : -EAGAIN;
}

void serve_download(const Routed *routed) {
    static const SubmissionHooks hooks = { on_download_event, on_download_outcome };
    static const RequestHooks request_hooks = { .on_read = on_download_read,
                                                .on_end = on_end,
                                                .ends_with_client = true };

    transfer_submit(transfer_new(routed, &hooks, &request_hooks, on_pipe_readable), routed, OP_ARTIFACT_READ,
                    LENGTH_UNKNOWN);
}
