#include "shared/store/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/host/quota.h"
#include "shared/host/slots.h"
#include "shared/protocol/names.h"
#include "shared/store/commit.h"
#include "shared/store/holds.h"
#include "shared/store/run.h"

#define FORMAT_FILE ".format"

/* What a save needs beside its files: a new run's folders, the list of renames and the index. */
#define SAVE_OWN_INODES 16
#define SAVE_OWN_BYTES (64 * KIB)
#define SAVE_BYTES_PER_ENTRY 256 /* and its path in the list, and again in the index */

int store_open(const Settings *settings, Error *err) {
    autofree char *path = xasprintf("%s/" STORE_DIR, settings->root), *format = NULL;
    autoclose int fd = dir_make_at(AT_FDCWD, path, 0700);
    if (fd < 0)
        return fail(err, fd, "open the artifact store");

    uint64_t version = STORE_FORMAT_VERSION;
    int r = file_read_value_at(fd, FORMAT_FILE, &format);
    if (r == -ENOENT) {
        format = xasprintf("%d\n", STORE_FORMAT_VERSION);
        r = file_replace_at(fd, FORMAT_FILE, format, strlen(format), 0600, FILE_DURABLE);
    } else if (r >= 0)
        r = parse_u64(format, &version);
    if (r < 0)
        return fail(err, r, "read the artifact store's format");
    if (version != STORE_FORMAT_VERSION)
        return refuse(err, -EPROTO, "the artifact store has format %s, and this release knows only %d",
                      format, STORE_FORMAT_VERSION);
    return move_fd(&fd);
}

/* A filesystem that has no fixed number of inodes, such as btrfs, reports none. */
static bool lacks_inodes(const QuotaUsage *room, uint64_t needed) {
    return room->max_inodes > 0 && room->free_inodes < needed;
}

static int refuse_full(const QuotaUsage *room, Tally needed, Error *err) {
    if (lacks_inodes(room, needed.entries + SAVE_OWN_INODES))
        return refuse(err, -ENOSPC,
                      "the host's artifact store has too few of its %" PRIu64
                      " files and folders left to save %" PRIu64 " more; delete runs that are done",
                      room->max_inodes, max_u64(needed.entries, 1));
    return refuse(err, -ENOSPC,
                  "the host's artifact store has no room for %s more; delete runs that are done",
                  format_bytes(max_u64(tally_all_bytes(needed), SAVE_OWN_BYTES)).text);
}

int store_check_room(int store_fd, Tally needed, Error *err) {
    QuotaUsage room;

    int r = quota_read(store_fd, &room);
    if (r < 0)
        return fail(err, r, "read the free space of the artifact store");
    bool fits = tally_all_bytes(needed) <= room.free_bytes && !lacks_inodes(&room, needed.entries);
    return fits ? 0 : refuse_full(&room, needed, err);
}

Tally store_room_to_commit(int store_fd, const char *org_id, const char *run_id, const Entries *entries) {
    autofree char *index = xasprintf("%s/%s/" INDEX_BASE_FILE, org_id, run_id);
    Tally room = { .entries = SAVE_OWN_INODES, .bytes = SAVE_OWN_BYTES };
    struct stat st;

    /* The new index may be as large as the old one and its recent changes, which are fewer. */
    if (fstatat(store_fd, index, &st, 0) == 0)
        room.bytes += 2 * (uint64_t) st.st_size;
    ENTRIES_FOREACH (entry, entries)
        room.bytes += SAVE_BYTES_PER_ENTRY + 2 * strlen(entry->path) + (entry->target ? entry->bytes : 0);
    return room;
}

int store_fail_write(int store_fd, int code, Tally needed, Error *err) {
    QuotaUsage room = { 0 };

    if (code != -ENOSPC && code != -EDQUOT)
        return fail_unless_stopped(err, code, "write to the artifact store");
    (void) quota_read(store_fd, &room);
    return refuse_full(&room, needed, err);
}

void store_touch_run(const Settings *settings, const char *org_id, const char *run_id) {
    autofree char *path = xasprintf("%s/" STORE_DIR "/%s/%s", settings->root, org_id, run_id);
    (void) utimensat(AT_FDCWD, path, NULL, 0);
}

/* Deletes a run, whose lock the caller holds. The run is first renamed into transit, so that it disappears at
 * once however long its files take to delete. */
static int discard_run(Run *run, const char *org_id, const char *run_id) {
    autodone(transit) Transit transit = TRANSIT_CLOSED;
    int store_fd = run->store_fd;

    int r = transit_create(store_fd, org_id, run_id, &transit);
    if (r >= 0 && renameat(store_fd, run->path, transit.fd, "run") < 0)
        r = -errno;
    /* A full store has no room for a folder in transit, so delete the run where it is. */
    if (r == -ENOSPC || r == -EDQUOT) {
        r = tree_clear(run->fd);
        if (r >= 0 && unlinkat(store_fd, run->path, AT_REMOVEDIR) < 0)
            r = -errno;
    }
    run_done(run);

    autoclose int org_fd = r < 0 ? r : dir_open_at(store_fd, org_id);
    r = org_fd < 0 ? org_fd : fsync(org_fd) < 0 ? -errno : 0;
    (void) unlinkat(store_fd, org_id, AT_REMOVEDIR); /* succeeds only if that was its last run */
    return r == -ENOENT ? 0 : r;
}

int store_delete_run(int store_fd, const char *org_id, const char *run_id, const Waiter *waiter, Error *err) {
    autodone(run) Run run = RUN_CLOSED;

    /* A run that does not exist may be about to, and an operation may create it just before we revoke. */
    int r = run_lock(store_fd, org_id, run_id, RUN_CHANGE, waiter, &run);
    if (r == -ENOENT && (r = transit_revoke_all(store_fd, org_id, run_id)) >= 0 &&
        (r = run_lock(store_fd, org_id, run_id, RUN_CHANGE, waiter, &run)) == -ENOENT)
        return 0;
    if (r >= 0)
        r = transit_revoke_all(store_fd, org_id, run_id);
    if (r >= 0)
        r = discard_run(&run, org_id, run_id);
    return r < 0 ? fail_unless_stopped(err, r, "delete the run") : 1;
}

static int list_at(int dir_fd, const char *name, Strv *names) {
    autoclose int fd = dir_open_at(dir_fd, name);
    return fd == -ENOENT ? 0 : fd < 0 ? fd : dir_list(fd, names);
}

static bool is_expired(int fd, const StoreRules *rules) {
    struct stat st;
    return fstat(fd, &st) == 0 &&
           (uint64_t) st.st_mtime + rules->run_lifetime_seconds < clock_usec(CLOCK_REALTIME) / USEC_PER_SEC;
}

static int never_wait(UNUSED void *context, UNUSED uint64_t pause_usec) {
    return WAITER_STOPPED;
}

/* Deletes the run if it has expired, and then returns 1. Otherwise it rolls back a save that was cut short.
 */
static int tend_run(int store_fd, const char *org_id, const char *run_id, const StoreRules *rules) {
    autofree char *path = xasprintf("%s/%s", org_id, run_id);
    autoclose int fd = dir_open_at(store_fd, path);
    autodone(run) Run run = RUN_CLOSED;
    autodone(holds) Holds sessions = { 0 };

    if (fd < 0 || (!is_expired(fd, rules) && !commit_is_pending(fd)) ||
        run_lock(store_fd, org_id, run_id, RUN_CHANGE, &(Waiter){ never_wait }, &run) < 0)
        return 0;
    int r = holds_read(store_fd, path, NULL, &sessions);
    if (r < 0)
        return r;
    if (!is_expired(run.fd, rules) || sessions.count > 0)
        return commit_recover(run.fd, run.files_fd);
    r = discard_run(&run, org_id, run_id);
    return r < 0 ? r : 1;
}

int store_expire(const Settings *settings, const StoreRules *rules, Error *err) {
    autodone(strv) Strv orgs = { 0 };
    autoclose int store_fd = store_open(settings, err);
    if (store_fd < 0)
        return store_fd;

    /* After a failure, carry on with the other runs and report it at the end. */
    int expired = 0, failure = transit_sweep(store_fd), r = dir_list(store_fd, &orgs);
    failure = r < 0 ? r : failure;
    STRV_FOREACH (org_id, &orgs) {
        autodone(strv) Strv runs = { 0 };
        r = id_is_valid(org_id) ? list_at(store_fd, org_id, &runs) : 0;
        failure = r < 0 ? r : failure;
        STRV_FOREACH (run_id, &runs) {
            r = tend_run(store_fd, org_id, run_id, rules);
            failure = r < 0 ? r : failure;
            expired += r > 0;
        }
    }
    return failure < 0 ? fail(err, failure, "clear expired runs") : expired;
}
