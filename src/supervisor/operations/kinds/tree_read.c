/* tree_read returns one folder of the run as a tar archive. tree-archiver gets a parcel, which is a copy of
 * the folder as it was at one moment, and sees nothing else of the run. */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shared/sandbox-wire/archiver.h"
#include "supervisor/operations/inputs.h"
#include "supervisor/operations/work.h"

typedef struct Packing {
    Tally tally;
    bool is_piped; /* The archive goes into the content control's pipe, and not into the payload. */
} Packing;

static int refuse_inline(Operation *op) {
    return operation_fail(op, REASON_OUTPUT_CAP_EXCEEDED,
                          "the archive is larger than the %s that a payload holds; fetch it with GET, or "
                          "through a content pipe",
                          format_bytes(READ_MAX_BYTES).text);
}

static int compose(Operation *op, JobDraft *job) {
    Packing *packing = op->work_state = new0(Packing);

    packing->is_piped = op->content_fd >= 0;
    if (packing->is_piped && work_take_content_pipe(op, O_WRONLY, &job->stdout_fd) < 0)
        return -EINVAL;
    job->handler = HANDLER_NAME_ARCHIVER;
    job->directory = "/";
    strv_add(&job->arguments, packing->is_piped ? ARCHIVER_PACK : ARCHIVER_PACK_INLINE);
    job->stdin_fd = inputs_wrap_folder(op, op->dispatch.args.path, &packing->tally);
    if (job->stdin_fd < 0)
        return job->stdin_fd;
    if (!packing->is_piped)
        return packing->tally.bytes > READ_MAX_BYTES ? refuse_inline(op) : 0;

    autoptr(json) Json *event = event_new("content");
    connection_send(&op->s->connection, event);
    return 0;
}

static void take_payload(Operation *op) {
    const Packing *packing = op->work_state;
    const char *report = buf_string(&op->report);
    uint64_t archive_bytes = op->report.length;

    if (packing->is_piped && parse_u64(report, &archive_bytes) < 0)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the archiver did not report the archive's size");
    if (!packing->is_piped && archive_bytes > READ_MAX_BYTES)
        refuse_inline(op);
    if (op->verdict.reason != REASON_NONE)
        return;

    autofree char *content = packing->is_piped ? NULL : base64_encode(report, op->report.length);
    op->payload = json_new_object();
    json_set_string(op->payload, "path", op->dispatch.args.path);
    json_set_string(op->payload, "content", content);
    json_set_string(op->payload, "encoding", encoding_names[ENCODING_BASE64]);
    json_set_u64(op->payload, "archiveBytes", archive_bytes);
    json_set_u64(op->payload, "entries", packing->tally.entries);
    json_set_u64(op->payload, "files", packing->tally.files);
    json_set_u64(op->payload, "bytes", packing->tally.bytes);
}

const Work tree_read_work = { .compose = compose, .judge = work_judge_sender, .take_payload = take_payload };
const Work tree_read_step;
