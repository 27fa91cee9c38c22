#include "worker/transfer.h"

#include "base/alloc.h"
#include "shared/protocol/control.h"
#include "shared/protocol/names.h"

/* The client's network sets the pace, so a transfer asks for a long time. The policy lowers it to its
 * maximum. */
#define DEFAULT_TIMEOUT_MS (UINT64_C(24) * 3600 * 1000)

/* File transfer tools look at nothing but the status, so here a result that is not ok is never a 200. */
static unsigned transfer_status(Reason reason) {
    switch (reason) {
    case REASON_NONE:
        return MHD_HTTP_OK;
    case REASON_PATH_NOT_ALLOWED:
    case REASON_INVALID_ARCHIVE:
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
    case REASON_MEMORY_LIMIT_EXCEEDED: /* A zip's whole directory is read into memory. */
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case REASON_SHUTTING_DOWN:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return result_http_status(reason) == MHD_HTTP_OK ? MHD_HTTP_INTERNAL_SERVER_ERROR
                                                         : result_http_status(reason);
    }
}

void transfer_answer(void *context, const SubmissionOutcome *outcome) {
    Transfer *t = context;

    watch_done(&t->watch);
    if (outcome->result)
        answer_line(t->request, transfer_status(outcome->reason), outcome->line);
    else
        answer_refusal(t->request, outcome->refusal, outcome->message);
}

/* The connection to the supervisor must close before the pipe does, or an upload that was cut short would
 * look complete. */
void transfer_free(void *context) {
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
    json_set_string(args, "path", "."); /* A route without a path is for the whole run. */
    JSON_FOREACH (parameter, routed->parameters)
        json_set(list_find(argument_names, parameter->key) ? args : dispatch, parameter->key,
                 json_copy(parameter));
    json_format(dispatch, JSON_COMPACT, out);
}

void transfer_start(Transfer *t, const Routed *routed, OperationKind kind, const TransferHooks *hooks) {
    *t = (Transfer){
        .request = routed->request,
        .submission = submission_new(routed->worker, &hooks->submission, t),
        .kind = kind,
        .pipe = PIPE_CLOSED,
        .watch = { hooks->on_pipe, t },
    };
    request_attach(t->request, &hooks->request, t);
}

void transfer_submit(Transfer *t, const Routed *routed, uint64_t upload_bytes) {
    bool is_upload = kinds[t->kind].has_output;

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
    write_dispatch(routed, t->kind, &t->submission->text);
    submission_submit(t->submission);
}
