#include "supervisor/store-controls.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "shared/evidence/record.h"
#include "shared/journal/unsigned.h"
#include "shared/protocol/names.h"
#include "shared/store/save.h"
#include "shared/store/store.h"
#include "supervisor/instance/store-wait.h"
#include "supervisor/operations/listing.h"

#define LOCK_WAIT_SEC 60

typedef struct StoreControl {
    Supervisor *s;
    const Control *c;
    int store_fd;
    Waiter waiter;
    Json *answer;
    Error *err;
} StoreControl;

static int list_artifacts(const StoreControl *sc) {
    const Control *c = sc->c;
    autodone(run) Run run = RUN_CLOSED;
    const char *last = NULL, *next = NULL;
    Entry entry;

    int r = run_open(sc->store_fd, c->org_id, c->run_id, RUN_READ, &sc->waiter, &run, sc->err);
    if (r < 0 && r != -ENOENT)
        return r;

    Json *list = json_set_array(sc->answer, "artifacts");
    IndexCursor cursor = index_seek(&run.index, c->prefix, c->after ? c->after : "");
    while (!next && index_next(&cursor, &entry)) {
        if ((!c->details && !S_ISREG(entry.mode)) || streq(entry.path, c->after))
            continue;
        if (list->count == c->limit)
            next = last;
        else
            json_append(list, listing_describe(&entry, c->details));
        last = entry.path;
    }

    Tally tally = index_tally(&run.index, c->prefix);
    json_set_u64(sc->answer, "total", c->details ? tally.entries : tally.files);
    json_set_u64(sc->answer, "totalBytes", tally.bytes);
    json_set_string(sc->answer, "next", next);
    return 0;
}

/* The path is NULL for a whole run. */
static int answer_deletion(const StoreControl *sc, const char *path, int deleted) {
    if (deleted < 0)
        return deleted;

    autoptr(json) Json *record = record_of_deletion(sc->c->org_id, sc->c->run_id, path, deleted);
    autoptr(json) Json *receipt = supervisor_record(sc->s, record, true);
    if (!receipt)
        record_leave_unsigned(sc->s->settings.runtime_dir, record);
    json_set_bool(sc->answer, "deleted", deleted);
    return 0;
}

/* Returns whether there was something to delete. The run is unlocked before the files are freed. */
static int delete_selection(const StoreControl *sc, const char *selection) {
    const Control *c = sc->c;
    autodone(transit) Transit transit = TRANSIT_CLOSED;
    autodone(run) Run run = RUN_CLOSED;
    autodone(save) Save save = { &run, &transit, &sc->s->policy->manifest.store };

    int r = run_open(sc->store_fd, c->org_id, c->run_id, RUN_CHANGE, &sc->waiter, &run, sc->err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = save_add_deletion(&save, selection, sc->err);
    if (r <= 0)
        return r;
    r = transit_create(sc->store_fd, c->org_id, c->run_id, &transit);
    r = r < 0 ? store_fail_write(sc->store_fd, r, (Tally){ 0 }, sc->err) : save_commit(&save, sc->err);
    return r < 0 ? r : 1;
}

static int delete_artifact(const StoreControl *sc) {
    autofree char *path = artifact_path_tidy(sc->c->path);
    autofree char *selection = xasprintf("%s%s", path, sc->c->is_folder ? "/" : "");
    return answer_deletion(sc, selection, delete_selection(sc, selection));
}

int store_control_answer(Supervisor *s, const Control *c, Json *answer, Verdict *verdict) {
    /* A deletion goes ahead even if its client has left. */
    StoreWait wait = { s, now_usec() + LOCK_WAIT_SEC * USEC_PER_SEC,
                       .ignores_interruptions = c->kind != CONTROL_LIST_ARTIFACTS };
    autoclose int store_fd = store_open(&s->settings, &verdict->err);
    const StoreControl sc = { s, c, store_fd, store_waiter(&wait), answer, &verdict->err };

    s->has_used_store = true;
    int r = store_fd < 0                        ? store_fd
            : c->kind == CONTROL_LIST_ARTIFACTS ? list_artifacts(&sc)
            : c->kind == CONTROL_DELETE_ARTIFACT
                ? delete_artifact(&sc)
                : answer_deletion(&sc, NULL,
                                  store_delete_run(store_fd, c->org_id, c->run_id, &sc.waiter, sc.err));
    if (r == WAITER_STOPPED && wait.stop.reason == REASON_TIMEOUT)
        return reject(verdict, REASON_HOST_NOT_READY, "the run was still in use after %d s; try again",
                      LOCK_WAIT_SEC);
    if (r == WAITER_STOPPED)
        return reject(verdict, wait.stop.reason, "%s", wait.stop.err.message);
    return verdict_blame(verdict,
                         r == -EISDIR || r == -ENOTDIR ? REASON_PATH_NOT_ALLOWED
                         : r == -EEXIST                ? REASON_ARTIFACT_CONFLICT
                         : r == -ENOSPC                ? REASON_ARTIFACT_QUOTA_EXCEEDED
                                                       : REASON_HOST_NOT_READY,
                         r);
}
