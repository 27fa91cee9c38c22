#include "supervisor/operations/inputs.h"

#include "base/fs.h"
#include "base/text.h"
#include "shared/host/quota.h"
#include "supervisor/operations/overruns.h"

static int blame_store(Operation *op, int code) {
    return verdict_blame(&op->verdict,
                         code == -ENOENT ? REASON_ARTIFACT_NOT_FOUND : REASON_SANDBOX_SETUP_FAILED, code);
}

/* A run that does not exist counts as empty, and *run then stays RUN_CLOSED. */
static int open_run(Operation *op, Run *run) {
    const Identity *who = &op->dispatch.identity;

    int r = operation_open_store(op, &op->verdict.err);
    if (r < 0)
        return verdict_blame(&op->verdict, REASON_HOST_NOT_READY, r);
    r = run_open(op->store_fd, who->org_id, who->run_id, RUN_READ, run, &op->verdict.err);
    return r == -ENOENT ? 0 : blame_store(op, r);
}

static int copy_in(Operation *op, const Run *run, const Entries *entries, Area area, const char *folder) {
    const char *what = area == AREA_OUTPUT ? "the checkout" : "the inputs";
    autoclose int fd = workspace_open_folder(&op->box->workspace, folder);
    QuotaUsage room;

    int r = fd < 0 ? fd : quota_read(fd, &room);
    if (r < 0)
        return blame_setup(&op->verdict, r, "open the workspace");
    if (entries_bytes(entries) <= room.free_bytes && entries->count <= room.free_inodes)
        r = run_copy_out(run, entries, fd, &op->verdict.err);
    else
        r = -ENOSPC;
    if (r == -ENOSPC || r == -EDQUOT)
        return overrun_foreseen(op, area, what, entries_bytes(entries));
    return verdict_blame(&op->verdict, REASON_SANDBOX_SETUP_FAILED, r);
}

/* A checked-out folder that the run does not have yet starts empty. */
static int make_checkout_folders(Operation *op) {
    autoclose int output_fd = workspace_open_folder(&op->box->workspace, SLOT_OUTPUT);

    STRV_FOREACH (selection, &op->dispatch.args.checkout) {
        if (!endswith(selection, "/") || streq(selection, "/"))
            continue;
        autoclose int fd = output_fd < 0 ? output_fd : dir_make_at(output_fd, selection, 0755);
        if (fd == -ENOTDIR)
            return reject(&op->verdict, REASON_ARTIFACT_NOT_FOUND, "\"%.200s\" is no folder in this run",
                          selection);
        if (fd < 0)
            return blame_setup(&op->verdict, fd, "create a checked-out folder");
    }
    return 0;
}

int inputs_copy_in(Operation *op) {
    const Dispatch *d = &op->dispatch;
    autodone(run) Run run = RUN_CLOSED;
    autodone(entries) Entries inputs = { 0 };

    if (d->args.inputs.count == 0 && d->args.checkout.count == 0) {
        store_touch_run(&op->s->settings, d->identity.org_id, d->identity.run_id);
        return 0;
    }
    if (open_run(op, &run) < 0 ||
        blame_store(op, run_select(&run, &d->args.inputs, MISSING_REFUSED, &inputs, &op->verdict.err)) < 0 ||
        blame_store(op, run_select(&run, &d->args.checkout, MISSING_FOLDER_IS_EMPTY, &op->checked_out,
                                   &op->verdict.err)) < 0 ||
        copy_in(op, &run, &inputs, AREA_SCRATCH, SLOT_INPUT) < 0 ||
        copy_in(op, &run, &op->checked_out, AREA_OUTPUT, SLOT_OUTPUT) < 0)
        return -EINVAL;
    return make_checkout_folders(op);
}

int inputs_open_artifact(Operation *op, const char *path, uint64_t *ret_bytes) {
    autodone(run) Run run = RUN_CLOSED;

    if (open_run(op, &run) < 0)
        return -EINVAL;
    return blame_store(op, run_open_file(&run, path, ret_bytes, &op->verdict.err));
}
