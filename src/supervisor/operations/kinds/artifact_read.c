/* artifact_read returns part or all of one file. The handler gets that file, already open, as its standard
 * input, and sees nothing else of the run. A write that comes meanwhile replaces the file and does not change
 * it, so the bytes are all of one version. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "supervisor/operations/inputs.h"
#include "supervisor/operations/work.h"

typedef struct ReadExtent {
    uint64_t bytes;       /* of the part that is read */
    uint64_t total_bytes; /* of the file */
    bool is_piped;        /* The bytes go into the content control's pipe, and not into the payload. */
} ReadExtent;

static void add_sizes(const ReadExtent *extent, Json *object) {
    json_set_u64(object, "bytes", extent->bytes);
    json_set_u64(object, "totalBytes", extent->total_bytes);
}

static int compose(Operation *op, JobDraft *job) {
    const Arguments *args = &op->dispatch.args;
    ReadExtent *extent = op->work_state = new0(ReadExtent);

    job->handler = HANDLER_NAME_READ;
    job->stdin_fd = inputs_open_artifact(op, args->path, &extent->total_bytes);
    if (job->stdin_fd < 0)
        return job->stdin_fd;

    uint64_t offset = min_u64(args->offset, extent->total_bytes);
    extent->is_piped = op->content_fd >= 0;
    extent->bytes = min_u64(extent->total_bytes - offset,
                            min_u64(args->length, extent->is_piped ? UINT64_MAX : READ_MAX_BYTES));
    strv_addf(&job->arguments, "%" PRIu64, offset);
    strv_addf(&job->arguments, "%" PRIu64, extent->bytes);
    if (!extent->is_piped)
        return 0;
    if (work_take_content_pipe(op, O_WRONLY, &job->report_fd) < 0)
        return -EINVAL;

    autoptr(json) Json *event = event_new("content");
    add_sizes(extent, event);
    connection_send(&op->s->connection, event);
    return 0;
}

static void take_payload(Operation *op) {
    const ReadExtent *extent = op->work_state;
    const char *data = buf_string(&op->report);
    size_t length = op->report.length;

    if (!extent->is_piped && length != extent->bytes)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler returned %zu bytes of the artifact",
                       length);
    if (op->verdict.reason != REASON_NONE)
        return;

    /* Bytes that are not text come back in base64 whatever was asked, and the payload says which it is. */
    Encoding encoding = utf8_is_valid(data, length) ? op->dispatch.args.encoding : ENCODING_BASE64;
    autofree char *encoded = encoding == ENCODING_BASE64 ? base64_encode(data, length) : NULL;

    op->payload = json_new_object();
    json_set_string(op->payload, "path", op->dispatch.args.path);
    json_set(op->payload, "content",
             extent->is_piped ? json_new_null()
             : encoded        ? json_new_string(encoded)
                              : json_new_bytes(data, length));
    json_set_string(op->payload, "encoding", encoding_names[encoding]);
    add_sizes(extent, op->payload);
}

const Work artifact_read_work = { .compose = compose,
                                  .judge = work_judge_sender,
                                  .take_payload = take_payload };
const Work artifact_read_step;
