#include "sandboxctl/development.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fs.h"
#include "base/socket.h"

/* Runs in the child. If exec fails, the errno is written to report_fd. If it succeeds, report_fd closes and
 * the parent reads end-of-file. */
static _Noreturn void exec_activated(char **argv, int socket_fd, int log_fd, int report_fd) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();

    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[] = { null_fd, null_fd, log_fd, socket_fd };
    report_fd = fcntl(report_fd, F_DUPFD_CLOEXEC, (int) ELEMENTS(fds));

    int r = fd_arrange(fds, ELEMENTS(fds));
    if (r >= 0) {
        autofree char *pid = xasprintf("%d", getpid());
        setenv("LISTEN_PID", pid, true);
        setenv("LISTEN_FDS", "1", true);
        execv(argv[0], argv);
        r = -errno;
    }
    (void) fd_write_all(report_fd, &r, sizeof r);
    _exit(EXIT_FAILURE);
}

static int spawn(const Settings *settings, const char *program, const char *const *arguments, int socket_fd,
                 int log_fd, pid_t *ret_pid, Error *err) {
    autodone(strv) Strv argv = { 0 };
    strv_take(&argv, settings_program(settings, program));
    strv_extend(&argv, arguments);

    autodone(pipe) Pipe report = PIPE_CLOSED;
    pid_t pid = pipe_open(&report) < 0 ? -1 : fork();
    if (pid < 0)
        return fail(err, -errno, "start %s", program);
    if (pid == 0)
        exec_activated(argv.items, socket_fd, log_fd, report.write);

    int r;
    close_fd(&report.write);
    if (TEMP_FAILURE_RETRY(read(report.read, &r, sizeof r)) == sizeof r) {
        (void) waitpid(pid, NULL, 0);
        return fail(err, r, "start %s", argv.items[0]);
    }
    *ret_pid = pid;
    return 0;
}

int development_spawn(const Settings *settings, const char *program, const char *const *arguments,
                      int socket_fd, pid_t *ret_pid, Error *err) {
    return spawn(settings, program, arguments, socket_fd, STDERR_FILENO, ret_pid, err);
}

int development_hold_registry(const Settings *settings, Error *err) {
    /* An idle registry takes this same lock while it checks for a last connection and removes its socket. So
     * while we hold the lock, we cannot connect to a registry that is about to exit. */
    autoclose int dir_fd = dir_make_at(AT_FDCWD, settings->runtime_dir, 0700);
    if (dir_fd < 0)
        return fail(err, dir_fd, "create %s", settings->runtime_dir);
    if (TEMP_FAILURE_RETRY(flock(dir_fd, LOCK_EX)) < 0)
        return fail(err, -errno, "lock %s", settings->runtime_dir);

    int fd = unix_connect(settings->registry_socket, 0);
    if (fd >= 0)
        return fd;

    autoclose int listener = unix_listen(settings->registry_socket, 0600);
    autoclose int held = listener < 0 ? listener : unix_connect(settings->registry_socket, 0);
    if (held < 0)
        return fail(err, held, "listen on %s", settings->registry_socket);

    pid_t pid;
    int r = development_spawn(settings, "humanwork-sandbox-registry",
                              (const char *const[]){ "--standalone", NULL }, listener, &pid, err);
    return r < 0 ? r : move_fd(&held);
}

int development_spawn_supervisor(const Settings *settings, int connection_fd, int log_fd, pid_t *ret_pid,
                                 Error *err) {
    return spawn(settings, "humanwork-sandbox-supervisor-dev", NULL, connection_fd, log_fd, ret_pid, err);
}
