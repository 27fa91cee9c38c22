#include "shared/supervisor-client/client.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/fd-passing.h"
#include "base/socket.h"
#include "shared/protocol/control.h"
#include "shared/protocol/result.h"

int client_connect(const char *socket_path, Error *err) {
    int fd = unix_connect(socket_path, 0);
    if (fd == -EACCES)
        return refuse(err, fd, "only root and the service user may connect to %s", socket_path);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return refuse(err, fd, "no supervisor listens on %s; start humanwork-sandbox-supervisor.socket",
                      socket_path);
    return fd < 0 ? fail(err, fd, "connect to %s", socket_path) : fd;
}

static int send_all(int socket_fd, const char *data, size_t length, const int *fd) {
    for (; length > 0; fd = NULL) {
        ssize_t n = send_with_fds(socket_fd, data, length, fd, fd ? 1 : 0);
        if (n < 0)
            return (int) n;
        data += n;
        length -= (size_t) n;
    }
    return 0;
}

static int send_request(int socket_fd, const Json *address, Exchange *x) {
    autodone(buf) Buf controls = { 0 };

    if (address)
        json_format(address, JSON_COMPACT, &controls);
    if (x->want_output) {
        autoptr(json) Json *events = control_new(CONTROL_EVENTS);
        json_format(events, JSON_COMPACT, &controls);
    }
    if (x->content_fd) {
        autoptr(json) Json *content = control_new(CONTROL_CONTENT);
        if (x->content_bytes != NOT_GIVEN)
            json_set_u64(content, "bytes", x->content_bytes);
        json_format(content, JSON_COMPACT, &controls);
    }

    int r = send_all(socket_fd, controls.data, controls.length, x->content_fd);
    if (x->content_fd)
        close_fd(x->content_fd);
    if (r >= 0)
        r = send_all(socket_fd, x->request, x->request_length, NULL);
    if (r >= 0 && shutdown(socket_fd, SHUT_WR) < 0)
        r = -errno;
    /* If the supervisor stopped reading, its reply will say why, so carry on and read the reply. */
    return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

/* Runs the watches' callbacks until the socket is readable. They also run in that last round, so that a
 * socket that is always readable cannot starve them. */
static int await_reply(int socket_fd, Exchange *x) {
    for (;;) {
        struct pollfd fds[1 + ELEMENTS(x->watches)] = { { .fd = socket_fd, .events = POLLIN } };
        for (size_t i = 0; i < ELEMENTS(x->watches); i++)
            fds[i + 1] = (struct pollfd){ x->watches[i].ready ? x->watches[i].fd : -1, x->watches[i].events };
        if (TEMP_FAILURE_RETRY(poll(fds, ELEMENTS(fds), -1)) < 0)
            return -errno;

        for (size_t i = 0; i < ELEMENTS(x->watches); i++) {
            int r = fds[i + 1].revents && x->watches[i].ready ? x->watches[i].ready(x) : 0;
            if (r < 0)
                return r;
        }
        if (fds[0].revents)
            return 0;
    }
}

static Json *lost_result(const Exchange *x) {
    autodone(dispatch) Dispatch d;
    Verdict ignored;

    (void) dispatch_parse(x->request, x->request_length, x->content_fd, &d, &ignored);
    return result_new(&d.identity, REASON_SUPERVISOR_LOST,
                      "the supervisor ended without a result; the operation may have run, in part or whole");
}

/* Consumes the complete lines in the buffer. Its first `scanned` bytes are known to hold no newline. Returns
 * 1 once the reply has come, and 0 if there have been only events. */
static int take_lines(Buf *in, size_t scanned, Exchange *x, Json **ret_reply, Error *err) {
    size_t start = 0;

    for (char *end; (end = memchr(in->data + scanned, '\n', in->length - scanned));) {
        autoptr(json) Json *line = NULL;
        scanned = (size_t) (end - in->data) + 1;
        if (json_parse(in->data + start, scanned - start, JSON_LIMITS_TRUSTED, &line, err) < 0)
            return fail_within(err, -EBADMSG, "the supervisor's reply");
        start = scanned;

        if (!json_get(line, "event")) {
            *ret_reply = move_ptr(&line);
            return 1;
        }
        int r = x->on_event ? x->on_event(line, x->context) : 0;
        if (r < 0)
            return fail(err, r, "pass on the operation's output");
    }
    buf_drop_front(in, start);
    return 0;
}

int client_converse(int socket_fd, const Json *address, Exchange *x, Json **ret_reply, Error *err) {
    int r = send_request(socket_fd, address, x);
    if (r < 0)
        return fail(err, r, "send the request");

    autodone(buf) Buf in = { .limit = RESULT_MAX_BYTES };
    while (r == 0) {
        r = await_reply(socket_fd, x);
        if (r < 0)
            return fail(err, r, "wait for the result");

        size_t scanned = in.length;
        ssize_t n = buf_read(&in, socket_fd);
        if (n == 0 || n == -ECONNRESET)
            return 0;
        r = n < 0 ? fail(err, (int) n, "read the result") : take_lines(&in, scanned, x, ret_reply, err);
    }
    return r;
}

int client_exchange(int socket_fd, Exchange *x, Json **ret_reply, Error *err) {
    int r = client_converse(socket_fd, NULL, x, ret_reply, err);
    if (r == 0)
        *ret_reply = lost_result(x);
    return r < 0 ? r : 0;
}
