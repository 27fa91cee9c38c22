#include "supervisor/operations/saving.h"

#include "base/alloc.h"
#include "base/log.h"
#include "shared/protocol/names.h"
#include "supervisor/operations/overruns.h"

static char *logs_prefix(const Operation *op) {
    return xasprintf(RESERVED_FOLDER "/logs/%s", op->dispatch.identity.id);
}

static int fail_saving(Operation *op, int code, const Error *err) {
    if (code == -EEXIST)
        return operation_fail(op, REASON_ARTIFACT_CONFLICT, "%s", err->message);
    if (code == -EDQUOT || code == -ENOSPC)
        return operation_fail(op, REASON_ARTIFACT_QUOTA_EXCEEDED, "%s", err->message);
    log_error("save artifacts: %s", strerror(-code));
    return operation_fail(op, REASON_CLEANUP_FAILED, "%s", err->message);
}

static bool is_in_transit(const Batch *batch) {
    return batch->transit.fd >= 0;
}

/* Marks as skipped the files that do not fit in room, so that the others can still be saved. */
static void skip_beyond(Entries *entries, uint64_t room) {
    for (Entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        if (entry->skipped || entry->is_dir)
            continue;
        if (entry->bytes > room)
            entry->skipped = "too_large";
        else
            room -= entry->bytes;
    }
}

static int copy_area_out(Operation *op, Batch *batch, Area area, const char *prefix, Error *err) {
    const Plan *plan = &op->box->blueprint->plan;
    const char *folder = area == AREA_OUTPUT ? SLOT_OUTPUT : SLOT_LOGS;

    if (!strv_contains(&plan->folders, folder))
        return 0;
    autoclose int fd = workspace_open_folder(&op->box->workspace, folder);
    int r = fd < 0 ? fail(err, fd, "open the workspace") : batch_list(batch, fd, prefix, err);
    if (r < 0 || (batch->entries.count == 0 && (area == AREA_LOGS || op->dispatch.args.checkout.count == 0)))
        return r;

    /* Sparse files and hard links are larger in the store than they were in the quota. */
    if (entries_bytes(&batch->entries) > area_max_bytes(&plan->workspace, area)) {
        overrun_of_area(op, area);
        if (area == AREA_OUTPUT)
            return 0;
        skip_beyond(&batch->entries, area_max_bytes(&plan->workspace, area));
    }
    r = operation_open_store(op, err);
    return r < 0 ? r : batch_copy(batch, op->store_fd, fd, prefix, err);
}

static void collect_area(Operation *op, Batch *batch, Area area, const char *prefix) {
    Error err;
    int r = copy_area_out(op, batch, area, prefix, &err);
    if (r < 0) {
        batch_done(batch);
        fail_saving(op, r, &err);
    }
}

void saving_collect(Operation *op) {
    autofree char *prefix = logs_prefix(op);
    collect_area(op, &op->logs, AREA_LOGS, prefix);
    if (op->verdict.reason == REASON_NONE)
        collect_area(op, &op->outputs, AREA_OUTPUT, "");
}

static bool publish(Operation *op, const Batch *batch, const Strv *replaces, const Entries *checked_out) {
    const Identity *who = &op->dispatch.identity;
    Publication publication = { who->org_id, who->run_id, &op->s->policy->manifest.store, replaces,
                                checked_out };
    Error err;

    int r = batch_publish(batch, op->store_fd, &publication, &err);
    return r >= 0 || fail_saving(op, r, &err) >= 0;
}

void saving_publish(Operation *op) {
    /* The logs go first. If they do not fit, the status is no longer ok, and then no output may be saved. */
    if (is_in_transit(&op->logs)) {
        autodone(strv) Strv earlier_logs = { 0 };
        strv_take(&earlier_logs, logs_prefix(op));
        op->logs_saved = publish(op, &op->logs, &earlier_logs, NULL);
    }
    if (is_in_transit(&op->outputs) && op->verdict.reason == REASON_NONE)
        op->outputs_saved = publish(op, &op->outputs, &op->dispatch.args.checkout, &op->checked_out);
    transit_done(&op->logs.transit);
    transit_done(&op->outputs.transit);
}
