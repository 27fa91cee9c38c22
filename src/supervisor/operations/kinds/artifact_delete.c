/* artifact_delete removes a file, a link or a folder from a session's live workspace. */
#include "supervisor/operations/kinds/files.h"

static int compose(Operation *op, JobDraft *job) {
    files_start_archiver(job, ARCHIVER_DELETE, op->dispatch.args.path);
    return 0;
}

static void confirm(Operation *op) {
    op->payload = json_new_object();
    json_set_bool(op->payload, "deleted", streq(buf_string(&op->report), REPORT_DELETED));
}

const Work artifact_delete_step = { .compose = compose, .judge = files_judge, .confirm = confirm };
