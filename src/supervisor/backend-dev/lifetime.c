/* How a sandbox ends with its supervisor on the development backend, where no systemd unit cleans up.
 *
 * The child that will execute bwrap starts as process 1 of a new pid namespace, and asks to be killed when
 * the supervisor dies. When a process 1 ends, the kernel kills every other process in its namespace and in
 * the namespaces below it. That covers all that bwrap, or a wrapper around it, has started at any moment. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/userns.h"
#include "supervisor/sandbox/launch.h"

/* The user namespace gives us the right to make the other two. The mount namespace is for a new /proc. */
const uint64_t backend_child_namespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS;

/* The signal never comes if the parent died before we asked for it, so we check afterwards. getppid() is
 * always 0 for a process 1, but the host's /proc still shows the real parent. */
static int die_with_parent(pid_t parent) {
    autofree char *expected = xasprintf("\nPPid:\t%d\n", parent);
    autodone(buf) Buf status = { 0 };

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return -errno;
    int r = file_read_at(AT_FDCWD, "/proc/self/status", &status);
    if (r < 0)
        return r;
    return strstr(buf_string(&status), expected) ? 0 : -ESRCH;
}

int backend_tie_child(const ParentIds *parent, Error *err) {
    int r = userns_map_ids(parent->uid, parent->gid, parent->uid, parent->gid);
    if (r < 0)
        return fail(err, r, "create a user namespace");
    r = die_with_parent(parent->pid);
    if (r < 0)
        return fail(err, r, "tie bwrap's life to the supervisor's");

    /* bwrap looks its child up in /proc, by the pid that the child has in our namespace. */
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return fail(err, -errno, "mount /proc for bwrap");
    return 0;
}
