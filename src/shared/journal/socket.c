#include "shared/journal/socket.h"

#include <endian.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/fd.h"

#define CATCH_UP_POLL_USEC (10 * USEC_PER_MSEC)

int journald_connect(const char *path) {
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));

    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *) &address, sizeof address) < 0)
        return -errno;
    return move_fd(&fd);
}

static int send_datagram(int fd, const char *data, size_t length, uint64_t deadline_usec) {
    while (send(fd, data, length, MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN)
            return -errno;
        int r = now_usec() < deadline_usec ? fd_wait(fd, POLLOUT, deadline_usec) : -ETIMEDOUT;
        if (r < 0)
            return r;
    }
    return 0;
}

/* A value with a newline in it is preceded by its length, so that it cannot pass for two fields. */
static void append_field(Buf *datagram, const char *field) {
    const char *value = strchr(field, '=') + 1;

    if (strchr(value, '\n')) {
        uint64_t length = htole64(strlen(value));
        buf_printf(datagram, "%.*s\n", (int) (value - 1 - field), field);
        buf_append(datagram, &length, sizeof length);
        field = value;
    }
    buf_append_string(datagram, field);
    buf_append_string(datagram, "\n");
}

int journald_send(int fd, const Strv *fields, uint64_t deadline_usec) {
    autodone(buf) Buf datagram = { 0 };

    STRV_FOREACH (field, fields)
        append_field(&datagram, field);
    return send_datagram(fd, datagram.data, datagram.length, deadline_usec);
}

/* journald has one queue, and deals with one datagram at a time. So this sends an entry with no fields, which
 * it ignores, and waits until the kernel no longer charges that to our socket. */
int journald_catch_up(int fd, uint64_t deadline_usec) {
    int r = send_datagram(fd, "\n", 1, deadline_usec);

    for (int unread; r >= 0; usleep(CATCH_UP_POLL_USEC)) {
        if (ioctl(fd, SIOCOUTQ, &unread) < 0)
            return -errno;
        if (unread == 0)
            return 0;
        if (now_usec() >= deadline_usec)
            return -ETIMEDOUT;
    }
    return r;
}
