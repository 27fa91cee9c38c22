#include "base/fd.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"

int pipe_open(Pipe *ret) {
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return -errno;
    *ret = (Pipe){ fds[0], fds[1] };
    return 0;
}

void pipe_done(Pipe *p) {
    close_fd(&p->read);
    close_fd(&p->write);
}

int fd_set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int fd_wait(int fd, short events, uint64_t deadline_usec) {
    struct pollfd p = { .fd = fd, .events = events };
    int n = (int) TEMP_FAILURE_RETRY(poll(&p, 1, msec_until(deadline_usec)));
    if (n < 0)
        return -errno;
    return n == 0 ? -ETIMEDOUT : p.revents;
}

int fd_write_all(int fd, const void *data, size_t length) {
    for (const char *at = data; length > 0;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, at, length));
        if (n < 0)
            return -errno;
        at += n;
        length -= (size_t) n;
    }
    return 0;
}

int fd_from_data(const char *name, const void *data, size_t length) {
    autoclose int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    int r = fd_write_all(fd, data, length);
    if (r < 0)
        return r;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return move_fd(&fd);
}

int fd_arrange(int *fds, size_t count) {
    /* First copy each descriptor to a number above the targets, so that dup2() cannot close one that is still
     * needed. */
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0 && (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, (int) count)) < 0)
            return -errno;
    if (close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return -errno;
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0 && dup2(fds[i], (int) i) < 0)
            return -errno;
    return 0;
}

int process_open(pid_t pid) {
    int fd = (int) syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? -errno : fd;
}

int process_signal(int pidfd, int signal_number) {
    return syscall(SYS_pidfd_send_signal, pidfd, signal_number, NULL, 0) < 0 ? -errno : 0;
}
