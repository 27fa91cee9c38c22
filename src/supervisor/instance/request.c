#include "supervisor/instance/request.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"

static size_t first_text(const Connection *c) {
    return frame_skip_space(c->in.data, 0, c->in.length);
}

bool request_has_begun(Supervisor *s) {
    Connection *c = &s->connection;

    /* White space between objects belongs to no request, so it does not start the request's time limit. */
    for (unsigned reads = 0; first_text(c) == c->in.length; reads++) {
        buf_clear(&c->in);
        if (reads == 16 || connection_receive(c) <= 0)
            return false;
    }
    return true;
}

int request_await(Supervisor *s, uint64_t deadline_usec, Verdict *verdict) {
    int r = 1;
    while (r > 0 && !request_has_begun(s) && !s->connection.at_end)
        r = supervisor_await(s, s->connection.fd, deadline_usec, verdict);
    return r;
}

static int receive_object(Supervisor *s, Verdict *verdict) {
    Connection *c = &s->connection;
    uint64_t deadline_usec = now_usec() + REQUEST_MAX_SEC * USEC_PER_SEC;

    while (!frame_scan(&c->frame, c->in.data, c->in.length)) {
        if (!c->at_end && now_usec() >= deadline_usec)
            return request_reject_incomplete(c, verdict);

        int r = c->at_end ? -ENOBUFS : connection_receive(c);
        if (r < 0) /* The request is cut off or too large, and the parser will say which. */
            break;
        if (r == 0 && !c->at_end && supervisor_await(s, c->fd, deadline_usec, verdict) < 0)
            return -ECANCELED;
    }
    return 0;
}

int request_reject_incomplete(const Connection *c, Verdict *verdict) {
    return reject(verdict, REASON_INVALID_REQUEST, "the request was still incomplete after %d s, at byte %zu",
                  REQUEST_MAX_SEC, c->in.length);
}

int request_take(Connection *c, Json **ret, Hash *ret_hash, Verdict *verdict) {
    if (c->at_end && c->frame.end == c->in.length && c->frame.depth > 0 && !c->frame.in_string)
        return reject(verdict, REASON_INVALID_REQUEST,
                      "the request ends at byte %zu, before its object is closed", c->in.length);

    /* If the scan stopped at a fault, the parser gets all the bytes, so that it can name that fault. */
    int r = request_parse(buf_string(&c->in), c->frame.depth > 0 ? c->in.length : c->frame.end, ret, ret_hash,
                          verdict);
    if (r >= 0)
        connection_consume(c);
    return r;
}

int request_read(Supervisor *s, Json **ret, Hash *ret_hash, Verdict *verdict) {
    int r = receive_object(s, verdict);
    return r < 0 ? r : request_take(&s->connection, ret, ret_hash, verdict);
}

int request_take_pipe(Connection *c, int *ret_fd, Verdict *verdict) {
    if (c->passed.count != 1)
        return reject(verdict, REASON_INVALID_REQUEST,
                      "the content control must pass one pipe, by SCM_RIGHTS");
    *ret_fd = c->passed.fds[--c->passed.count];
    return 0;
}

int request_check_pipe(int fd, int access, Verdict *verdict) {
    int flags = fcntl(fd, F_GETFL);
    struct stat st;

    if (flags < 0 || fstat(fd, &st) < 0)
        return blame_setup(verdict, -errno, "take the content's pipe");
    if (!S_ISFIFO(st.st_mode) || (flags & O_ACCMODE) != access)
        return reject(verdict, REASON_INVALID_REQUEST, "the content control must pass the %s end of a pipe",
                      access == O_RDONLY ? "reading" : "writing");
    return 0;
}

int request_end(Connection *c, Verdict *verdict) {
    if (first_text(c) == c->in.length)
        (void) connection_receive(c);
    if (first_text(c) < c->in.length)
        return reject(verdict, REASON_INVALID_REQUEST,
                      "at byte %zu: trailing text after the request; a connection carries one",
                      c->consumed + first_text(c));
    buf_done(&c->in);
    return 0;
}
