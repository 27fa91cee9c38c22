#include "supervisor/instance/request.h"

#include "base/clock.h"

#define REQUEST_MAX_SEC 10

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
        if (c->at_end && c->frame.depth > 0 && !c->frame.in_string)
            return reject(verdict, REASON_INVALID_REQUEST,
                          "the request ends at byte %zu, before its object is closed", c->in.length);
        if (now_usec() >= deadline_usec)
            return reject(verdict, REASON_INVALID_REQUEST,
                          "the request was still incomplete after %d s, at byte %zu", REQUEST_MAX_SEC,
                          c->in.length);

        int r = c->at_end ? -ENOBUFS : connection_receive(c);
        if (r < 0) /* The request is cut off or too large, and the parser will say which. */
            break;
        if (r == 0 && !c->at_end && supervisor_await(s, c->fd, deadline_usec, verdict) < 0)
            return -ECANCELED;
    }
    return 0;
}

int request_read(Supervisor *s, Json **ret, Hash *ret_hash, Verdict *verdict) {
    Connection *c = &s->connection;

    int r = receive_object(s, verdict);
    if (r < 0)
        return r;

    /* If the scan stopped at a fault, the parser gets all the bytes, so that it can name that fault. */
    r = request_parse(buf_string(&c->in), c->frame.depth > 0 ? c->in.length : c->frame.end, ret, ret_hash,
                      verdict);
    if (r >= 0)
        connection_consume(c);
    return r;
}

int request_end(Supervisor *s, Verdict *verdict) {
    Connection *c = &s->connection;

    if (first_text(c) == c->in.length)
        (void) connection_receive(c);
    if (first_text(c) < c->in.length)
        return reject(verdict, REASON_INVALID_REQUEST,
                      "at byte %zu: trailing text after the request; a connection carries one",
                      c->consumed + first_text(c));
    buf_done(&c->in);
    return 0;
}
