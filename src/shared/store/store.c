#include "shared/store/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/host/slots.h"
#include "shared/protocol/names.h"

#define FORMAT_FILE ".format"
#define TRANSIT_DIR ".staging"

static int lock(int fd, int operation) {
    return TEMP_FAILURE_RETRY(flock(fd, operation)) < 0 ? -errno : 0;
}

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

/* Returns 1 once the run is locked, or 0 if the run was deleted while we waited for the lock. */
static int run_lock(int store_fd, const char *path, int fd, int operation) {
    struct stat held, named;

    int r = lock(fd, operation);
    if (r < 0)
        return r;
    if (fstat(fd, &held) < 0 || fstatat(store_fd, path, &named, 0) < 0)
        return errno == ENOENT ? 0 : -errno;
    return held.st_ino == named.st_ino;
}

static int sync_dir_at(int dir_fd, const char *path) {
    autoclose int fd = dir_open_at(dir_fd, path);
    return fd < 0 ? fd : fsync(fd) < 0 ? -errno : 0;
}

/* Creates a new run's files/ folder. The folders above it are synced too, or a power cut could lose files
 * that were reported as saved. */
static int run_create_files(int store_fd, int run_fd) {
    if (mkdirat(run_fd, "files", 0700) < 0 || fsync(run_fd) < 0 || fsync(store_fd) < 0)
        return -errno;
    int r = sync_dir_at(run_fd, "..");
    return r < 0 ? r : dir_open_at(run_fd, "files");
}

static int run_try_open(int store_fd, const char *path, RunAccess access, Run *ret) {
    autoclose int fd = access == RUN_CREATE ? dir_make_at(store_fd, path, 0700) : dir_open_at(store_fd, path);
    if (fd == -ENOENT && access == RUN_CREATE)
        /* Try again: the organisation's last run was deleted just now, and its folder with it. */
        return 0;
    int r = fd < 0 ? fd : run_lock(store_fd, path, fd, access == RUN_READ ? LOCK_SH : LOCK_EX);
    if (r <= 0)
        return r;

    int files_fd = dir_open_at(fd, "files");
    if (files_fd == -ENOENT && access != RUN_READ)
        files_fd = run_create_files(store_fd, fd);
    if (files_fd < 0)
        return files_fd;
    (void) futimens(fd, NULL);
    *ret = (Run){ move_fd(&fd), files_fd };
    return 1;
}

int run_open(int store_fd, const char *org_id, const char *run_id, RunAccess access, Run *ret, Error *err) {
    autofree char *path = xasprintf("%s/%s", org_id, run_id);
    int r = 0;

    for (unsigned tries = 0; r == 0 && tries < 100; tries++)
        r = run_try_open(store_fd, path, access, ret);
    return r > 0 ? 0 : fail(err, r, "open the run in the artifact store");
}

void run_done(Run *run) {
    close_fd(&run->files_fd);
    close_fd(&run->fd);
}

void store_touch_run(const Settings *settings, const char *org_id, const char *run_id) {
    autofree char *path = xasprintf("%s/" STORE_DIR "/%s/%s", settings->root, org_id, run_id);
    (void) utimensat(AT_FDCWD, path, NULL, 0);
}

int transit_create(int store_fd, Transit *ret) {
    autodone(transit) Transit transit = { dir_make_at(store_fd, TRANSIT_DIR, 0700), -1, id_generate("") };

    /* sweep_transit() deletes every folder that is not locked. Holding the parent's lock keeps it from
     * listing the new folder before we have locked that. */
    int r = transit.parent_fd < 0 ? transit.parent_fd : lock(transit.parent_fd, LOCK_SH);
    if (r >= 0)
        r = transit.fd = dir_make_at(transit.parent_fd, transit.name, 0700);
    if (r >= 0)
        r = lock(transit.fd, LOCK_EX);
    if (r >= 0)
        r = lock(transit.parent_fd, LOCK_UN);
    if (r < 0)
        return r;
    *ret = (Transit){ move_fd(&transit.parent_fd), move_fd(&transit.fd), move_ptr(&transit.name) };
    return 0;
}

void transit_done(Transit *transit) {
    /* If this fails, store_expire() deletes the folder later. */
    if (transit->parent_fd >= 0 && transit->name)
        (void) tree_remove_at(transit->parent_fd, transit->name);
    close_fd(&transit->fd);
    close_fd(&transit->parent_fd);
    free(move_ptr(&transit->name));
}

/* Deletes a run, whose lock the caller holds. The run is first renamed into transit, so that it disappears at
 * once however long its files take to delete. */
static int run_discard(int store_fd, const char *org_id, const char *run_id, int run_fd) {
    autofree char *path = xasprintf("%s/%s", org_id, run_id);
    autodone(transit) Transit transit = TRANSIT_CLOSED;

    int r = transit_create(store_fd, &transit);
    if (r >= 0 && renameat(store_fd, path, transit.fd, "run") < 0)
        r = -errno;
    /* A full store has no room for a folder in transit, so delete the run where it is. */
    if (r == -ENOSPC || r == -EDQUOT) {
        r = tree_clear(run_fd);
        if (r >= 0 && unlinkat(store_fd, path, AT_REMOVEDIR) < 0)
            r = -errno;
    }
    if (r >= 0)
        r = sync_dir_at(store_fd, org_id);
    (void) unlinkat(store_fd, org_id, AT_REMOVEDIR); /* succeeds only if that was its last run */
    return r == -ENOENT ? 0 : r;
}

int store_delete_run(int store_fd, const char *org_id, const char *run_id, Error *err) {
    autodone(run) Run run = RUN_CLOSED;

    int r = run_open(store_fd, org_id, run_id, RUN_CHANGE, &run, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = run_discard(store_fd, org_id, run_id, run.fd);
    return r < 0 ? fail(err, r, "delete the run") : 1;
}

static int list_at(int dir_fd, const char *name, Strv *names) {
    autoclose int fd = dir_open_at(dir_fd, name);
    return fd == -ENOENT ? 0 : fd < 0 ? fd : dir_list(fd, names);
}

static int sweep_transit(int store_fd) {
    autodone(strv) Strv names = { 0 };
    autoclose int parent_fd = dir_open_at(store_fd, TRANSIT_DIR);
    if (parent_fd < 0)
        return parent_fd == -ENOENT ? 0 : parent_fd;

    int r = lock(parent_fd, LOCK_EX);
    if (r >= 0)
        r = dir_list(parent_fd, &names);
    if (r >= 0)
        r = lock(parent_fd, LOCK_UN);

    for (size_t i = 0; i < names.count && r >= 0; i++) {
        autoclose int fd = dir_open_at(parent_fd, names.items[i]);
        if (fd >= 0 && lock(fd, LOCK_EX | LOCK_NB) >= 0)
            r = tree_remove_at(parent_fd, names.items[i]);
    }
    return r;
}

static bool is_expired(int fd, const StoreRules *rules) {
    struct stat st;
    return fstat(fd, &st) == 0 &&
           (uint64_t) st.st_mtime + rules->run_lifetime_seconds < clock_usec(CLOCK_REALTIME) / USEC_PER_SEC;
}

static int expire_run(int store_fd, const char *org_id, const char *run_id, const StoreRules *rules) {
    autofree char *path = xasprintf("%s/%s", org_id, run_id);
    autoclose int fd = dir_open_at(store_fd, path);

    if (fd < 0 || !is_expired(fd, rules) || run_lock(store_fd, path, fd, LOCK_EX | LOCK_NB) <= 0 ||
        !is_expired(fd, rules))
        return 0;
    int r = run_discard(store_fd, org_id, run_id, fd);
    return r < 0 ? r : 1;
}

int store_expire(const Settings *settings, const StoreRules *rules, Error *err) {
    autodone(strv) Strv orgs = { 0 };
    autoclose int store_fd = store_open(settings, err);
    if (store_fd < 0)
        return store_fd;

    /* After a failure, carry on with the other runs and report it at the end. */
    int expired = 0, failure = sweep_transit(store_fd), r = dir_list(store_fd, &orgs);
    failure = r < 0 ? r : failure;
    STRV_FOREACH (org_id, &orgs) {
        autodone(strv) Strv runs = { 0 };
        r = id_is_valid(org_id) ? list_at(store_fd, org_id, &runs) : 0;
        failure = r < 0 ? r : failure;
        STRV_FOREACH (run_id, &runs) {
            r = expire_run(store_fd, org_id, run_id, rules);
            failure = r < 0 ? r : failure;
            expired += r > 0;
        }
    }
    return failure < 0 ? fail(err, failure, "clear expired runs") : expired;
}
