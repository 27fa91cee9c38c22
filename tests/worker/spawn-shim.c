/* Preloaded into a worker, this plays code that has taken it over. At SIGUSR1 it tries each way to start a
 * process or to signal one, and writes the errno of each to the file that SPAWN_SHIM_REPORT names. */
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No such program, so that a worker which may call execve() survives to say so. */
static char *const absent[] = { "/nonexistent/program", NULL };

static int after_fork(long pid) {
    if (pid == 0)
        _exit(EXIT_SUCCESS);
    return pid < 0 ? errno : 0;
}

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): the worker is idle when the signal comes.
 */
static void try_all(int signal_number) {
    struct clone_args arguments = { .exit_signal = SIGCHLD };
    pid_t pid;

    (void) signal_number;
    int forked = after_fork(fork());
    int cloned = after_fork(syscall(SYS_clone3, &arguments, sizeof arguments));
    int spawned = posix_spawn(&pid, absent[0], NULL, NULL, absent, environ);
    int executed = execv(absent[0], absent) < 0 ? errno : 0;
    int executed_at = syscall(SYS_execveat, AT_FDCWD, absent[0], absent, environ, 0) < 0 ? errno : 0;

    /* Signal 0 is not delivered. The parent is the test. */
    pid = getppid();
    int killed = kill(pid, 0) < 0 ? errno : 0;
    int thread_killed = tgkill(pid, pid, 0) < 0 ? errno : 0;

    const char *path = getenv("SPAWN_SHIM_REPORT");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    dprintf(fd,
            "{\"fork\":%d,\"clone3\":%d,\"posix_spawn\":%d,\"execve\":%d,\"execveat\":%d,\"kill\":%d,"
            "\"tgkill\":%d}\n",
            forked, cloned, spawned, executed, executed_at, killed, thread_killed);
    close(fd);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp) */

__attribute__((constructor)) static void install(void) {
    signal(SIGUSR1, try_all);
}
