#include "supervisor/sandbox/delegation.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/fs.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define OWN_LEAF "supervisor"

const char *const controller_names[CONTROLLER_COUNT] = { "pids", "memory", "cpu", "io" };

static int read_controllers(int fd, const char *file, unsigned *ret) {
    autofree char *text = NULL;
    int r = file_read_value_at(fd, file, &text);

    *ret = 0;
    for (char *next = text, *word; (word = strsep(&next, " "));)
        for (unsigned i = 0; i < ELEMENTS(controller_names); i++)
            *ret |= streq(word, controller_names[i]) ? 1U << i : 0;
    return r;
}

/* From version 251 on, systemd marks a cgroup that it delegates. With an older one, we take a cgroup as
 * delegated if it belongs to our unprivileged user and holds no other process. */
static bool is_delegated(int fd, bool is_settled) {
    char mark[2] = "";
    if (fgetxattr(fd, "user.delegate", mark, 1) == 1 && mark[0] == '1')
        return true;

    struct stat st;
    autofree char *procs = NULL;
    return geteuid() != 0 && fstat(fd, &st) == 0 && st.st_uid == geteuid() &&
           file_read_value_at(fd, "cgroup.procs", &procs) >= 0 && (is_settled || !strchr(procs, '\n'));
}

static int open_delegated(Error *err) {
    autofree char *membership = NULL;
    int r = file_read_value_at(AT_FDCWD, "/proc/self/cgroup", &membership);
    if (r < 0)
        return fail(err, r, "read our own cgroup");

    const char *own = startswith(membership, "0::");
    bool is_settled = own && endswith(own, "/" OWN_LEAF);
    autofree char *path = xasprintf(CGROUP_MOUNT "%s%s", own ? own : "", is_settled ? "/.." : "");
    autoclose int fd = dir_open_at(AT_FDCWD, path);

    struct statfs fs;
    if (!own || fd < 0 || fstatfs(fd, &fs) < 0 || fs.f_type != CGROUP2_SUPER_MAGIC)
        return refuse(err, -ENOTSUP, "this host does not use cgroup v2 alone");
    if (!is_delegated(fd, is_settled))
        return refuse(err, -ENOTSUP, "no cgroup was delegated to the supervisor");
    return move_fd(&fd);
}

static int move_to_leaf(int root_fd) {
    autofree char *procs = NULL;
    int r = file_read_value_at(root_fd, "cgroup.procs", &procs);
    if (r >= 0 && *procs && mkdirat(root_fd, OWN_LEAF, 0755) < 0 && errno != EEXIST)
        r = -errno;

    for (char *next = procs, *pid; r >= 0 && (pid = strsep(&next, "\n")) && *pid;) {
        r = file_write_value_at(root_fd, OWN_LEAF "/cgroup.procs", "%s", pid);
        r = r == -ESRCH ? 0 : r;
    }
    return r;
}

static int enable_controllers(int root_fd, unsigned required, unsigned *ret, Error *err) {
    autodone(buf) Buf request = { 0 };
    unsigned available, enabled;

    int r = read_controllers(root_fd, "cgroup.controllers", &available);
    if (r >= 0)
        r = read_controllers(root_fd, "cgroup.subtree_control", &enabled);
    if (r < 0)
        return fail(err, r, "list the cgroup controllers");

    for (unsigned i = 0; i < ELEMENTS(controller_names); i++) {
        if (required & ~available & 1U << i)
            return refuse(err, -ENODEV, "the cgroup controller %s is not delegated to the supervisor",
                          controller_names[i]);
        if (available & ~enabled & 1U << i)
            buf_printf(&request, "+%s ", controller_names[i]);
    }
    if (request.length > 0 && (r = move_to_leaf(root_fd)) >= 0)
        r = file_write_value_at(root_fd, "cgroup.subtree_control", "%s", request.data);
    if (r < 0)
        return fail(err, r, "enable the cgroup controllers");
    *ret = available;
    return 0;
}

int delegation_open(unsigned required, unsigned *ret_controllers, Error *err) {
    autoclose int fd = open_delegated(err);
    int r = fd < 0 ? fd : enable_controllers(fd, required, ret_controllers, err);
    return r < 0 ? r : move_fd(&fd);
}
