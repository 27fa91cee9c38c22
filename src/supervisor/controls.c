#include "supervisor/controls.h"

#include "base/alloc.h"
#include "shared/evidence/record.h"
#include "shared/journal/unsigned.h"
#include "shared/plan/launchers.h"
#include "shared/plan/layout.h"
#include "shared/policy/runtime.h"
#include "shared/protocol/names.h"
#include "shared/store/select.h"
#include "supervisor/health/readiness.h"

static Json *describe_runtime(const Supervisor *s, const Runtime *runtime) {
    autodone(grant) Grant grant = { 0 };
    autodone(layout) Layout layout = { 0 };
    Json *item = json_new_object(), *entry_points = json_new_array();
    const char *absence = "not installed";
    Error err;

    grant_add(&grant, s->policy, runtime);
    int r = layout_resolve(&grant, &s->settings, &layout, &err);
    JSON_FOREACH (entry, runtime->entry_points) {
        autofree char *path = xasprintf(ENTRY_POINT_DIR "/%s", entry->key);
        if (!layout_has_entry_point(&layout, path))
            continue;
        if (launcher_is_refused(s->policy, entry))
            absence = "it has only launchers, which the manifest refuses";
        else
            json_append(entry_points, json_new_string(path));
    }

    json_set_string(item, "name", runtime->name);
    json_set_string(item, "description", runtime->description);
    json_set_bool(item, "available", entry_points->count > 0);
    json_set_string(item, "reason", r < 0 ? err.message : entry_points->count > 0 ? NULL : absence);
    json_set(item, "entryPoints", entry_points);
    return item;
}

static void list_runtimes(const Supervisor *s, Json *answer) {
    Json *list = json_set_array(answer, "runtimes");
    for (size_t i = 0; i < s->policy->runtime_count; i++)
        if (s->policy->runtimes[i].entry_points)
            json_append(list, describe_runtime(s, &s->policy->runtimes[i]));
}

static Json *describe_artifact(const Entry *entry) {
    Json *item = json_new_object();
    json_set_string(item, "path", entry->path);
    json_set_u64(item, "bytes", entry->bytes);
    json_set_bool(item, "executable", entry->executable);
    /* Code in a sandbox chose this time, so it is clamped before it is multiplied. */
    uint64_t seconds =
        entry->modified.tv_sec < 0 ? 0 : min_u64((uint64_t) entry->modified.tv_sec, UINT64_C(1) << 40);
    json_set_u64(item, "modifiedMs", seconds * 1000 + (uint64_t) entry->modified.tv_nsec / 1000000);
    return item;
}

static int list_artifacts(int store_fd, const Control *c, Json *answer, Error *err) {
    autodone(run) Run run = RUN_CLOSED;
    autodone(entries) Entries entries = { 0 };

    int r = run_open(store_fd, c->org_id, c->run_id, RUN_READ, &run, err);
    if (r >= 0 || r == -ENOENT)
        r = run_select_all(&run, &entries, err);
    if (r < 0)
        return r;

    Json *list = json_set_array(answer, "artifacts");
    uint64_t total = 0, total_bytes = 0;
    const char *last = NULL, *next = NULL;
    for (size_t i = 0; i < entries.count; i++) {
        const Entry *entry = &entries.items[i];
        if (entry->is_dir || !startswith(entry->path, c->prefix))
            continue;
        total++;
        total_bytes += entry->bytes;
        if (c->after && strcmp(entry->path, c->after) <= 0)
            continue;
        if (list->count == c->limit)
            next = last;
        else
            last = json_string(json_get(json_append(list, describe_artifact(entry)), "path"));
    }
    json_set_u64(answer, "total", total);
    json_set_u64(answer, "totalBytes", total_bytes);
    json_set_string(answer, "next", next);
    return 0;
}

static int delete_run(Supervisor *s, int store_fd, const Control *c, Json *answer, Error *err) {
    int deleted = store_delete_run(store_fd, c->org_id, c->run_id, err);
    if (deleted < 0)
        return deleted;

    autoptr(json) Json *record = record_of_deletion(c->org_id, c->run_id, deleted);
    autoptr(json) Json *receipt = supervisor_record(s, record, true);
    if (!receipt)
        record_leave_unsigned(s->settings.runtime_dir, record);
    json_set_bool(answer, "deleted", deleted);
    return 0;
}

int control_answer(Supervisor *s, const Control *c, Json **ret, Verdict *verdict) {
    if (c->kind == CONTROL_HEALTH || c->kind == CONTROL_CUTOVER) {
        *ret = c->kind == CONTROL_HEALTH ? readiness_health(s, c->thorough) : readiness_cutover(s);
        return 0;
    }

    if (c->kind == CONTROL_DELETE_ARTIFACT)
        return reject(verdict, REASON_INVALID_REQUEST, "this supervisor cannot delete an artifact yet");

    autoptr(json) Json *answer = json_new_object();
    int r = supervisor_need_policy(s, NULL, verdict);
    if (r < 0)
        return r;

    if (c->kind == CONTROL_RUNTIMES)
        list_runtimes(s, answer);
    else {
        autoclose int store_fd = store_open(&s->settings, &verdict->err);
        r = store_fd < 0                    ? store_fd
            : c->kind == CONTROL_DELETE_RUN ? delete_run(s, store_fd, c, answer, &verdict->err)
                                            : list_artifacts(store_fd, c, answer, &verdict->err);
    }
    if (r >= 0)
        *ret = move_ptr(&answer);
    return verdict_blame(verdict, REASON_HOST_NOT_READY, r);
}
