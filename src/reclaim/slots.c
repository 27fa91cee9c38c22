#include "reclaim/slots.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/tree.h"
#include "shared/host/quota.h"
#include "shared/host/session-socket.h"
#include "shared/host/slots.h"
#include "shared/registry-client/connect.h"

/* How long to wait for the kernel: for killed processes to go, and for XFS to free their files. */
#define PATIENCE_USEC (60 * USEC_PER_SEC)
#define PAUSE_USEC (50 * USEC_PER_MSEC)
#define PAUSE_MAX_USEC USEC_PER_SEC

/* The registry learns of a supervisor's death before systemd has ended its sandbox, which may still be
 * writing. So a slot is cleared only once the supervisor's cgroup has no processes. */
static int check_unpopulated(const char *cgroup, Error *err) {
    if (!*cgroup)
        return 0;

    autofree char *path = xasprintf("/sys/fs/cgroup%s/cgroup.events", cgroup), *events = NULL;
    int r = file_read_value_at(AT_FDCWD, path, &events);
    if (r < 0)
        return r == -ENOENT || r == -ENODEV ? 0 : fail(err, r, "read %s", path);
    return strstr(events, "populated 0") ? 0 : refuse(err, -EAGAIN, "%s still has processes", cgroup);
}

static int area_clear(int slots_fd, uint32_t slot, Area area, Error *err) {
    autofree char *path = xasprintf("%u/%s", slot, area_name(area));

    /* Code in the sandbox owned this directory, and may have removed the permission to open it. */
    if (fchmodat(slots_fd, path, 0700, 0) < 0)
        return fail(err, -errno, "reach " SLOTS_DIR "/%s, which sandboxctl setup creates", path);
    autoclose int fd = open_beneath(slots_fd, path, O_RDONLY | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : tree_clear(fd);
    if (r < 0)
        return fail(err, r, "clear " SLOTS_DIR "/%s", path);

    r = quota_await_baseline(fd, slots_fd, now_usec() + PAUSE_USEC);
    if (r == -ETIMEDOUT || r == -ENOSPC)
        return refuse(err, -EAGAIN, "the quota of " SLOTS_DIR "/%s is not back at its baseline", path);
    return r < 0 ? fail(err, r, "read the quota of " SLOTS_DIR "/%s", path) : 0;
}

/* Returns -EAGAIN if the connection was lost, as it is when the registry restarts during a call. */
static int call_failed(sd_bus *bus, int code, Error *err) {
    int r = fail(err, code, "call the registry");
    return sd_bus_is_open(bus) > 0 ? r : -EAGAIN;
}

static int slot_reclaim(const Settings *settings, sd_bus *bus, int slots_fd, uint32_t slot,
                        const char *cgroup, Error *err) {
    int r = check_unpopulated(cgroup, err);
    for (Area area = 0; r >= 0 && area < AREA_COUNT; area++)
        r = area_clear(slots_fd, slot, area, err);
    if (r < 0)
        return r;
    session_socket_clear(settings->runtime_dir, slot);

    r = sd_bus_call_method(bus, NULL, REGISTRY_PATH, RECLAIM_INTERFACE, "Reclaimed", NULL, NULL, "u", slot);
    if (r < 0)
        return call_failed(bus, r, err);
    if (*cgroup)
        log_notice("reclaimed slot %u from %s", slot, path_basename(cgroup));
    return 0;
}

/* Tries each orphaned slot once. Returns -EAGAIN if any of them is worth another try. */
static int reclaim_once(const Settings *settings, int slots_fd, Error *err) {
    autoptr(bus) sd_bus *bus = NULL;
    autoptr(message) sd_bus_message *orphans = NULL;
    const char *cgroup;
    uint32_t slot;

    int r = registry_connect(settings->registry_socket, &bus, err);
    if (r < 0)
        return r;
    r = sd_bus_call_method(bus, NULL, REGISTRY_PATH, RECLAIM_INTERFACE, "ListOrphans", NULL, &orphans, NULL);
    if (r >= 0)
        r = sd_bus_message_enter_container(orphans, 'a', "(us)");

    int outcome = 0;
    while (r > 0 && (r = sd_bus_message_read(orphans, "(us)", &slot, &cgroup)) > 0) {
        Error cause = { 0 };
        int q = slot_reclaim(settings, bus, slots_fd, slot, cgroup, &cause);
        if (q < 0 && (outcome == 0 || q == -EAGAIN))
            outcome = refuse(err, q, "slot %u stays out of use: %s", slot, cause.message);
    }
    return r < 0 ? call_failed(bus, r, err) : outcome;
}

int slots_reclaim(const Settings *settings, Error *err) {
    autofree char *path = xasprintf("%s/" SLOTS_DIR, settings->root);
    autoclose int slots_fd = dir_open_at(AT_FDCWD, path);
    if (slots_fd < 0)
        return fail(err, slots_fd, "open %s, which sandboxctl setup creates", path);

    /* Only the holder of this lock frees an orphan. So no slot on the registry's list can be leased again
     * while this process is still clearing it. */
    if (TEMP_FAILURE_RETRY(flock(slots_fd, LOCK_EX)) < 0)
        return fail(err, -errno, "lock %s", path);

    uint64_t deadline = now_usec() + PATIENCE_USEC;
    for (uint64_t pause = PAUSE_USEC;; pause = min_u64(pause * 2, PAUSE_MAX_USEC)) {
        int r = reclaim_once(settings, slots_fd, err);
        if (r != -EAGAIN || now_usec() >= deadline)
            return r;
        usleep((useconds_t) pause);
    }
}
