/* artifact_write stores one file. The handler copies its standard input to that path in /workspace/output,
 * and the file is then saved like any other output. In a step, the handler replaces the file in the live
 * workspace. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "supervisor/operations/kinds/files.h"
#include "supervisor/operations/overruns.h"

static int check_size(Operation *op) {
    uint64_t bytes = op->content_fd >= 0 ? op->content_bytes : op->dispatch.args.data_length;

    if (bytes != NOT_GIVEN && bytes > op->box->blueprint->plan.workspace.output_bytes)
        return overrun_foreseen(op, AREA_OUTPUT, "the content", (Tally){ .bytes = bytes });
    return 0;
}

static int compose(Operation *op, JobDraft *job) {
    const Arguments *args = &op->dispatch.args;

    if (check_size(op) < 0)
        return -EINVAL;
    job->handler = HANDLER_NAME_WRITE;
    strv_add_all(&job->arguments, args->path, "0644");
    op->keeps_modes = args->mode == NOT_GIVEN;
    return op->content_fd >= 0 ? work_take_content_pipe(op, O_RDONLY, &job->stdin_fd)
                               : work_feed(op, job, args->data, args->data_length);
}

/* End-of-file on a pipe looks the same whether the sender finished or died, so the size is checked. */
static void check_upload(Operation *op) {
    autoclose int fd = workspace_open_folder(&op->box->workspace, SLOT_OUTPUT);
    struct stat st;

    if (fd < 0 || fstatat(fd, op->dispatch.args.path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler left no file");
    else if ((uint64_t) st.st_size != op->content_bytes)
        operation_fail(op,
                       (uint64_t) st.st_size < op->content_bytes ? REASON_CLIENT_DISCONNECTED
                                                                 : REASON_INVALID_REQUEST,
                       "the content had %jd bytes where %" PRIu64 " were announced, so nothing was saved",
                       (intmax_t) st.st_size, op->content_bytes);
}

static void judge(Operation *op, int wait_status) {
    work_judge_handler(op, wait_status);
    if (op->verdict.reason == REASON_NONE && op->content_bytes != NOT_GIVEN)
        check_upload(op);
}

static void amend_outputs(Operation *op) {
    const Arguments *args = &op->dispatch.args;
    Entry *written = entries_find(&op->saving.outputs.entries, args->path);

    if (written && args->mode != NOT_GIVEN)
        written->mode = (written->mode & S_IFMT) | (mode_t) args->mode;
    if (written && args->modified_ms != NOT_GIVEN)
        written->modified = (struct timespec){ (time_t) (args->modified_ms / 1000),
                                               (long) (args->modified_ms % 1000 * 1000000) };
}

static void set_payload(Operation *op, uint64_t bytes, const Hash *hash) {
    op->payload = json_new_object();
    json_set_string(op->payload, "path", op->dispatch.args.path);
    json_set_u64(op->payload, "bytes", bytes);
    json_set_string(op->payload, "sha256", hash_hex(hash));
}

/* The payload describes the file as it was saved. */
static void confirm(Operation *op) {
    const Entry *written = entries_find(&op->saving.outputs.entries, op->dispatch.args.path);

    if (!written || written->skipped || !S_ISREG(written->mode)) {
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler left no file");
        return;
    }
    set_payload(op, written->bytes, &written->hash);
}

const Work artifact_write_work = {
    .compose = compose, .judge = judge, .amend_outputs = amend_outputs, .confirm = confirm
};

static int compose_step(Operation *op, JobDraft *job) {
    const Arguments *args = &op->dispatch.args;

    if (check_size(op) < 0)
        return -EINVAL;
    job->handler = HANDLER_NAME_WRITE_LIVE;
    strv_add(&job->arguments, args->path);
    strv_take(&job->arguments,
              args->mode == NOT_GIVEN ? xstrdup(ARGUMENT_ABSENT) : xasprintf("%" PRIo64, args->mode));
    strv_take(&job->arguments, args->modified_ms == NOT_GIVEN ? xstrdup(ARGUMENT_ABSENT)
                                                              : xasprintf("%" PRIu64, args->modified_ms));
    return work_feed_content(op, job);
}

/* A step that was given no input has no hash of it. */
static void confirm_step(Operation *op) {
    Hash hash = op->input_bytes > 0 ? op->input_hash : hash_bytes("", 0);
    set_payload(op, op->input_bytes, &hash);
}

const Work artifact_write_step = { .compose = compose_step, .judge = files_judge, .confirm = confirm_step };
