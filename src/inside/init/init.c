/* sandbox-init: process 1 of every sandbox, started by bwrap under its seccomp filter, with no capability.
 *
 * It applies Landlock, starts capability-shell, reports on the lifeline that it is ready, and waits for go.
 * Only a go message starts the job; end-of-file means that the supervisor is gone. After go it reaps
 * children, answers refused system calls, and reports how the first process ended. When it exits, the kernel
 * kills whatever is left.
 *
 * Its reports are evidence, so the program must not reach it: it is not dumpable, its descriptors close on
 * exec, it handles no signal, and seccomp refuses the calls that aim at process 1. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd-passing.h"
#include "inside/init/landlock.h"
#include "inside/init/refusals.h"

/* The counts of refused calls are sent at most this often. Sending them during the job means that they
 * survive a kill, and the interval keeps a flood of refused calls from keeping the supervisor busy. */
#define REPORT_INTERVAL_USEC (100 * USEC_PER_MSEC)

typedef struct Init {
    int landlock_abi;
    Refusals refusals;
    int children_fd; /* readable when a child has ended */
    int shell_fd;
    pid_t shell_pid;
} Init;

static _Noreturn void give_up(int code, const char *what, const char *detail) {
    Message message = { .type = MESSAGE_FAILED };
    snprintf(message.text, sizeof message.text, "%s%s%s: %s", what, detail ? " " : "", detail ? detail : "",
             strerror(-code));
    (void) send_with_fds(FD_LIFELINE, &message, sizeof message, NULL, 0);
    _exit(EXIT_FAILURE);
}

static int must(int result, const char *what) {
    if (result < 0)
        give_up(-errno, what, NULL);
    return result;
}

static void confine(Init *init, char *const *rules) {
    must(prctl(PR_SET_DUMPABLE, 0), "become non-dumpable");
    must(fcntl(FD_LIFELINE, F_SETFD, FD_CLOEXEC), "guard the lifeline");
    must((int) syscall(SYS_close_range, FD_INIT_END, ~0U, 0), "close what bwrap left open");

    const char *path = NULL;
    int r = init->landlock_abi = landlock_abi();
    if (r == -EOPNOTSUPP)
        give_up(r, "apply Landlock,", "which was disabled at boot");
    if (r > 0)
        r = landlock_apply(init->landlock_abi, rules, &path);
    if (r < 0)
        give_up(r, path ? "apply Landlock to" : "apply Landlock", path);

    r = refusals_start(&init->refusals, FD_REFUSALS);
    if (r < 0)
        give_up(r, "stack the seccomp listener", r == -EBUSY ? "below that of an outer filter" : NULL);
    close(FD_REFUSALS);
}

static _Noreturn void exec_shell(const Init *init, int socket_fd) {
    sigset_t none;
    sigemptyset(&none);
    must(sigprocmask(SIG_SETMASK, &none, NULL), "unblock signals");
    must(setsid(), "leave process 1's group");

    int r = landlock_fence_signals(init->landlock_abi);
    if (r < 0)
        give_up(r, "apply Landlock's signal scope", NULL);

    /* The shell's socket replaces the lifeline on its descriptor, so the shell never holds the lifeline. From
     * here on, a failure is reported to sandbox-init through that socket. */
    if (dup2(socket_fd, FD_LIFELINE) >= 0)
        execve(INSIDE_SHELL, (char *[]){ INSIDE_SHELL, NULL }, (char *[]){ NULL });
    r = errno;
    (void) send_with_fds(socket_fd, &r, sizeof r, NULL, 0);
    _exit(EXIT_FAILURE);
}

/* The shell is started before go, so that only the program's own exec is left to do afterwards. */
static void start_shell(Init *init) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    must(sigprocmask(SIG_BLOCK, &children, NULL), "block SIGCHLD");
    init->children_fd = must(signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children");

    int pair[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), "connect capability-shell");
    init->shell_pid = must(fork(), "start capability-shell");
    if (init->shell_pid == 0)
        exec_shell(init, pair[1]);
    close(pair[1]);
    init->shell_fd = pair[0];

    int error = ECHILD;
    if (read(init->shell_fd, &error, sizeof error) != sizeof error || error != 0)
        give_up(-error, "start capability-shell", NULL);
}

static void wait_for_go(Init *init) {
    Message message = { .type = MESSAGE_READY, .landlock_abi = init->landlock_abi };
    autoclose int proc_fd = must(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open /proc");
    if (send_with_fds(FD_LIFELINE, &message, sizeof message, &proc_fd, 1) < 0)
        _exit(EXIT_FAILURE);

    autodone(passed_fds) PassedFds job = { .count = 0 };
    if (receive_with_fds(FD_LIFELINE, &message, sizeof message, 0, &job, NULL) != sizeof message ||
        message.type != MESSAGE_GO)
        _exit(EXIT_FAILURE);

    ssize_t n = send_with_fds(init->shell_fd, &message, sizeof message, job.fds, job.count);
    if (n < 0)
        give_up((int) n, "pass the job on", NULL);
    close_fd(&init->shell_fd);
}

/* Reaps every child that has ended. Returns whether one was the first process: the shell, or the program that
 * it has become. */
static bool reap(const Init *init, int *ret_status) {
    struct signalfd_siginfo ignored;
    if (read(init->children_fd, &ignored, sizeof ignored) < 0 && errno != EAGAIN)
        give_up(-errno, "watch for children", NULL);

    for (pid_t pid; (pid = waitpid(-1, ret_status, WNOHANG | __WALL)) > 0;)
        if (pid == init->shell_pid)
            return true;
    return false;
}

static void report(const Init *init, MessageType type, int wait_status) {
    Message message = { .type = type, .wait_status = wait_status };
    refusals_describe(&init->refusals, &message);
    (void) send(FD_LIFELINE, &message, sizeof message,
                MSG_NOSIGNAL | (type == MESSAGE_REFUSED ? MSG_DONTWAIT : 0));
}

/* Serves the sandbox until the first process ends, and returns that process's wait status. */
static int watch(Init *init) {
    struct pollfd fds[] = { { FD_LIFELINE, POLLIN },
                            { init->children_fd, POLLIN },
                            { init->refusals.listener_fd, POLLIN } };
    uint64_t next_report_usec = 0;
    bool unreported = false;

    for (int status;;) {
        if (poll(fds, ELEMENTS(fds), unreported ? msec_until(next_report_usec) : -1) < 0 && errno != EINTR)
            give_up(-errno, "wait for the program", NULL);
        if (fds[0].revents)
            _exit(EXIT_FAILURE);
        if (fds[1].revents && reap(init, &status))
            return status;
        if (fds[2].revents & POLLIN)
            unreported |= refusals_answer(&init->refusals);

        if (unreported && now_usec() >= next_report_usec) {
            report(init, MESSAGE_REFUSED, 0);
            next_report_usec = now_usec() + REPORT_INTERVAL_USEC;
            unreported = false;
        }
    }
}

int main(int argc, char **argv) {
    static Init init;

    if (getpid() != 1 || argc < 1) {
        fputs("sandbox-init runs only as process 1 of a sandbox\n", stderr);
        return EXIT_FAILURE;
    }
    confine(&init, argv + 1);
    start_shell(&init);
    wait_for_go(&init);
    int status = watch(&init);

    /* Kill the remaining processes before reporting, because the supervisor lifts the I/O limit as soon as it
     * has the report. */
    (void) kill(-1, SIGKILL);
    report(&init, MESSAGE_EXITED, status);
    return EXIT_SUCCESS;
}
