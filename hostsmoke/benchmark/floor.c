/* The least that a supervisor of our shape must do: make a limited cgroup beside itself, run its arguments
 * there, remove it and answer. */
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"

static int make_cgroup(int root_fd) {
    if (mkdirat(root_fd, "self", 0755) < 0 || file_write_value_at(root_fd, "self/cgroup.procs", "0") < 0 ||
        file_write_value_at(root_fd, "cgroup.subtree_control", "+pids +memory +cpu") < 0 ||
        mkdirat(root_fd, "box", 0755) < 0 || file_write_value_at(root_fd, "box/pids.max", "64") < 0 ||
        file_write_value_at(root_fd, "box/memory.max", "512M") < 0 ||
        file_write_value_at(root_fd, "box/cpu.max", "50000 100000") < 0)
        return -1;
    return dir_open_at(root_fd, "box");
}

int main(int argc, char **argv) {
    autofree char *own = NULL;
    if (argc < 2 || file_read_value_at(AT_FDCWD, "/proc/self/cgroup", &own) < 0)
        return EXIT_FAILURE;

    autofree char *path = xasprintf("/sys/fs/cgroup%s", own + strlen("0::"));
    autoclose int root_fd = dir_open_at(AT_FDCWD, path), box_fd = make_cgroup(root_fd);
    struct clone_args args = { .flags = CLONE_INTO_CGROUP,
                               .exit_signal = SIGCHLD,
                               .cgroup = (unsigned) box_fd };
    pid_t pid = (pid_t) syscall(SYS_clone3, &args, sizeof args);
    if (pid == 0) {
        execv(argv[1], argv + 1);
        _exit(EXIT_FAILURE);
    }

    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
        return EXIT_FAILURE;
    while (unlinkat(root_fd, "box", AT_REMOVEDIR) < 0 && errno == EBUSY)
        usleep(100);
    return puts("ok") < 0;
}
