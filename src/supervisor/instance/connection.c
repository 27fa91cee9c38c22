#include "supervisor/instance/connection.h"

#include <poll.h>

#include "base/clock.h"
#include "base/fd.h"
#include "shared/protocol/dispatch.h"

#define STALL_USEC (30 * USEC_PER_SEC)
#define LINGER_USEC (10 * USEC_PER_SEC)
#define LINGER_QUIET_USEC USEC_PER_SEC

int connection_receive(Connection *c) {
    c->in.limit = REQUEST_MAX_BYTES + 1;
    size_t room = buf_reserve(&c->in, c->in.length < 4 * KIB ? 4 * KIB : 256 * KIB);
    if (room == 0)
        return -ENOBUFS;

    ssize_t n = receive_with_fds(c->fd, c->in.data + c->in.length, room, MSG_DONTWAIT, &c->passed, NULL);
    if (n > 0)
        buf_commit(&c->in, (size_t) n);
    else if (n != -EAGAIN)
        c->at_end = true;
    return n > 0;
}

void connection_consume(Connection *c) {
    c->consumed = c->frame.end;
    buf_drop_front(&c->in, c->consumed);
    c->frame = (Frame){ 0 };
}

void connection_flush(Connection *c) {
    while (connection_backlog(c) > 0) {
        ssize_t n =
            send(c->fd, c->out.data + c->out_sent, connection_backlog(c), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        c->out_sent = n < 0 ? c->out.length : c->out_sent + (size_t) n;
    }
    buf_clear(&c->out);
    c->out_sent = 0;
}

void connection_send(Connection *c, const Json *line) {
    json_format(line, JSON_COMPACT, &c->out);
    buf_append_string(&c->out, "\n");
    connection_flush(c);
}

/* A client that we refused in the middle of its request may read nothing until it has sent the rest. So we
 * discard its bytes for a while, or it would see a broken pipe and not our answer. */
static void linger(const Connection *c) {
    uint64_t deadline_usec = now_usec() + LINGER_USEC;
    char discarded[64 * KIB];

    while (now_usec() < deadline_usec && fd_wait(c->fd, POLLIN, now_usec() + LINGER_QUIET_USEC) > 0 &&
           recv(c->fd, discarded, sizeof discarded, MSG_DONTWAIT) > 0)
        continue;
}

void connection_close(Connection *c) {
    while (connection_backlog(c) > 0 && fd_wait(c->fd, POLLOUT, now_usec() + STALL_USEC) > 0)
        connection_flush(c);

    /* systemd holds a copy of the socket until the unit has stopped, so closing ours would not end it. */
    (void) shutdown(c->fd, SHUT_WR);
    if (!c->at_end && c->in.length > 0)
        linger(c);
    connection_done(c);
}

void connection_done(Connection *c) {
    close_fd(&c->fd);
    passed_fds_done(&c->passed);
    buf_done(&c->in);
    buf_done(&c->out);
}
