/* The development backend's storage: a tmpfs of limited size for each area. These are mounted only in the
 * anteroom, and the supervisor reaches them by descriptor, so nothing of them outlives the operation. */
#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/log.h"
#include "shared/store/store.h"
#include "shared/store/transit.h"
#include "supervisor/sandbox/backend.h"

#define EXPIRY_INTERVAL_SEC 3600

const char storage_mechanism[] = "sized tmpfs";

int storage_acquire(UNUSED const Settings *settings, UNUSED unsigned slot, UNUSED const WorkspaceCaps *caps,
                    Workspace *ret, UNUSED Error *err) {
    *ret = workspace_closed();
    return 0;
}

int storage_mount(UNUSED const Workspace *workspace, const WorkspaceCaps *caps, PassedFds *made, Error *err) {
    if (unshare(CLONE_NEWNS) < 0 || mount("anteroom", ANTEROOM_DIR, "tmpfs", 0, "mode=0700,size=4k") < 0)
        return fail(err, -errno, "mount the anteroom");

    for (Area area = 0; area < AREA_COUNT; area++) {
        autofree char *path = xasprintf(ANTEROOM_DIR "/%s", area_name(area));
        autofree char *options = xasprintf("mode=0700,size=%" PRIu64 ",nr_inodes=%" PRIu64,
                                           area_max_bytes(caps, area), area_max_files(caps, area));

        int fd = mkdir(path, 0700) < 0 || mount(area_name(area), path, "tmpfs", 0, options) < 0
                     ? -errno
                     : dir_open_at(AT_FDCWD, path);
        if (fd < 0)
            return fail(err, fd, "mount a tmpfs for %s", area_name(area));
        made->fds[made->count++] = fd;
    }
    return 0;
}

/* There is nothing to wait for: a tmpfs frees a file's space as soon as the file is unlinked. */
int storage_release(UNUSED const Workspace *workspace, UNUSED Error *err) {
    return 0;
}

void storage_tidy(const Settings *settings, const StoreRules *rules) {
    autofree char *mark = xasprintf("%s/" CACHE_DIR "/last-expiry", settings->root);
    struct stat st;
    Error err;

    if (stat(mark, &st) == 0 && time(NULL) < st.st_mtime + EXPIRY_INTERVAL_SEC) {
        autoclose int store_fd = store_open(settings, NULL);
        if (store_fd >= 0)
            (void) transit_sweep(store_fd); /* If this fails, the next expiry reports it. */
        return;
    }
    autoclose int fd = open(mark, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && store_expire(settings, rules, &err) < 0)
        log_warning("cannot expire runs: %s", err.message);
}
