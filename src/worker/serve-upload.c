/* PUT of one artifact, or of a folder as an archive, and POST of a step's input. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shared/protocol/session-request.h"
#include "shared/sandbox-wire/archiver.h"
#include "worker/transfer.h"

typedef struct Uploading {
    Transfer transfer;
    bool body_ended; /* The whole body has arrived. */
} Uploading;

static void fill_pipe(void *context) {
    Uploading *u = context;
    Transfer *t = &u->transfer;

    ssize_t n = t->buffer.length > 0 ? write(t->pipe.write, t->buffer.data, t->buffer.length) : 0;
    if (n > 0)
        buf_drop_front(&t->buffer, (size_t) n);

    watch_set(&t->watch, t->pipe.write, t->buffer.length > 0 ? EPOLLOUT : 0);
    if (t->buffer.length > 0)
        return;
    if (u->body_ended) {
        watch_done(&t->watch);
        close_fd(&t->pipe.write);
    } else
        request_resume(t->request);
}

static void on_body(void *context, const char *data, size_t length) {
    Transfer *t = context;

    buf_append(&t->buffer, data, length);
    fill_pipe(t);
    if (t->buffer.length > 0)
        request_pause(t->request);
}

static void on_complete(void *context) {
    Uploading *u = context;

    u->body_ended = true;
    fill_pipe(u);
}

static void serve_upload(const Routed *routed, OperationKind kind, const char *what, uint64_t max_bytes) {
    static const TransferHooks hooks = {
        .submission = { .on_outcome = transfer_answer },
        .request = { on_body, on_complete, NULL, transfer_free, .ends_with_client = true },
        .on_pipe = fill_pipe,
    };
    Transfer *t = &new0(Uploading)->transfer;
    uint64_t length = request_length(routed->request);

    transfer_start(t, routed, kind, &hooks);
    /* The supervisor would refuse an oversized body too, but only after the client had sent all that fits. */
    if (length != LENGTH_UNKNOWN && length > max_bytes) {
        autofree char *message = xasprintf("the body has %" PRIu64 " bytes, and %s may have %s", length, what,
                                           format_bytes(max_bytes).text);
        submission_deny(t->submission, REASON_REQUEST_TOO_LARGE, message);
    } else
        transfer_submit(t, routed, length);
}

void serve_artifact_upload(const Routed *routed) {
    serve_upload(routed, OP_ARTIFACT_WRITE, "an artifact", routed->worker->upload_max_bytes);
}

void serve_tree_upload(const Routed *routed) {
    serve_upload(routed, OP_TREE_WRITE, "an archive", archive_max_bytes(routed->worker->upload_max_bytes));
}

void serve_stdin(const Routed *routed) {
    serve_upload(routed, OP_COUNT, "a step's input", STEP_INPUT_MAX_BYTES);
}
