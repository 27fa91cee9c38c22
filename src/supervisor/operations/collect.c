/* What an operation leaves: its payload, its logs whatever the status, and its outputs if that is ok. */
#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/protocol/names.h"
#include "supervisor/operations/operation.h"

int collect_open_store(Operation *op, Error *err) {
    if (op->store_fd < 0)
        op->store_fd = store_open(&op->s->settings, err);
    return op->store_fd;
}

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

/* Logs are saved whatever the status, so those that fit are kept. */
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
    if (r < 0 || (batch->entries.count == 0 && (area == AREA_LOGS || op->dispatch.checkout.count == 0)))
        return r;

    /* Sparse files and hard links are larger in the store than they were in the quota. */
    if (entries_bytes(&batch->entries) > area_max_bytes(&plan->workspace, area)) {
        watch_note_full(op, area);
        if (area == AREA_OUTPUT)
            return 0;
        skip_beyond(&batch->entries, area_max_bytes(&plan->workspace, area));
    }
    r = collect_open_store(op, err);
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

static Json *read_payload(Operation *op) {
    const Dispatch *d = &op->dispatch;
    const char *data = buf_string(&op->report);
    bool is_piped = op->report_fd < 0;

    if (!is_piped && op->report.length != op->read_bytes) {
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler returned %zu bytes of the artifact",
                       op->report.length);
        return NULL;
    }

    /* Bytes that are not text come back in base64 whatever was asked, and the payload says which it is. */
    Encoding encoding = utf8_is_valid(data, op->report.length) ? d->encoding : ENCODING_BASE64;
    autofree char *encoded = encoding == ENCODING_BASE64 ? base64_encode(data, op->report.length) : NULL;

    Json *payload = json_new_object();
    json_set_string(payload, "path", d->path);
    json_set(payload, "content",
             is_piped  ? json_new_null()
             : encoded ? json_new_string(encoded)
                       : json_new_bytes(data, op->report.length));
    json_set_string(payload, "encoding", encoding_names[encoding]);
    json_set_u64(payload, "bytes", op->read_bytes);
    json_set_u64(payload, "totalBytes", op->read_total_bytes);
    return payload;
}

/* One line a step. A line that a kill cut short is left out. */
static Json *browser_payload(Operation *op) {
    const JsonLimits limits = { .depth = 64, .values = JSON_LIMITS_TRUSTED.values / 2 };
    Json *payload = json_new_object();
    autodone(buf) Buf text = { 0 };

    buf_append_string(&text, "[");
    for (const char *line = buf_string(&op->report), *end; (end = strchr(line, '\n')); line = end + 1)
        buf_printf(&text, "%s%.*s", text.length > 1 ? "," : "", (int) (end - line), line);
    buf_append_string(&text, "]");

    Json *steps = NULL;
    Error err;
    if (json_parse(text.data, text.length, limits, &steps, &err) < 0)
        operation_fail(op, REASON_BROWSER_STEP_FAILED, "the browser's report cannot be read: %s",
                       err.message);
    json_set(payload, "steps", steps ? steps : json_new_array());
    return payload;
}

void collect_files(Operation *op) {
    if (op->started_usec == 0 || !op->box->cleanup.process_tree_reaped)
        return;

    if (op->dispatch.shape.kind == OP_BROWSER_ACTION)
        op->payload = browser_payload(op);
    if (op->dispatch.shape.kind == OP_ARTIFACT_READ && op->verdict.reason == REASON_NONE)
        op->payload = read_payload(op);
    buf_done(&op->report);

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

static Json *write_payload(const Entry *entry) {
    Json *payload = json_new_object();
    json_set_string(payload, "path", entry->path);
    json_set_u64(payload, "bytes", entry->bytes);
    json_set_string(payload, "sha256", hash_hex(&entry->hash));
    return payload;
}

void collect_publish(Operation *op) {
    /* Logs first: if they do not fit, the status is not ok, and no output may have been published by then. */
    if (is_in_transit(&op->logs)) {
        autodone(strv) Strv earlier_logs = { 0 };
        strv_take(&earlier_logs, logs_prefix(op));
        op->logs_saved = publish(op, &op->logs, &earlier_logs, NULL);
    }
    if (is_in_transit(&op->outputs) && op->verdict.reason == REASON_NONE)
        op->outputs_saved = publish(op, &op->outputs, &op->dispatch.checkout, &op->checked_out);
    transit_done(&op->logs.transit);
    transit_done(&op->outputs.transit);

    if (op->dispatch.shape.kind != OP_ARTIFACT_WRITE || op->verdict.reason != REASON_NONE)
        return;
    const Entry *written = entries_find(&op->outputs.entries, op->dispatch.path);
    if (written && !written->skipped && !written->is_dir)
        op->payload = write_payload(written);
    else
        operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "the handler left no file");
}
