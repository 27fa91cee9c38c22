#include "worker/link.h"

#include "base/fd-passing.h"
#include "base/socket.h"
#include "shared/protocol/result.h"

/* How long the socket may be away, as it is while its unit restarts, before requests fail. */
#define OUTAGE_GRACE_USEC (5 * USEC_PER_SEC)
#define RETRY_USEC (20 * USEC_PER_MSEC)
#define REPEATS_MAX 4

static void link_connect(void *context);

static void disconnect(Link *l) {
    watch_done(&l->watch);
    if (l->connected)
        close_fd(&l->fd);
    buf_done(&l->in);
    l->connected = l->is_standby = l->send_failed = l->heard = false;
    l->sent = 0;
}

void link_done(Link *l) {
    disconnect(l);
    timer_done(&l->retry);
    timer_done(&l->deadline);
}

static void link_fail(Link *l, LinkFailure failure, const char *message) {
    link_done(l);
    l->on_failure(l->context, failure, message);
}

static void repeat(Link *l) {
    if (!l->is_standby && ++l->repeats > REPEATS_MAX) {
        link_fail(l, LINK_UNREACHABLE,
                  "supervisors end before they read a request; see the journal of "
                  "humanwork-sandbox-supervisor@.service");
        return;
    }
    disconnect(l);
    timer_set(&l->retry, l->repeats * RETRY_USEC);
}

static size_t controls_length(const Link *l) {
    return l->controls ? strlen(l->controls) : 0;
}

static bool is_sent(const Link *l) {
    return l->sent == controls_length(l) + l->request_length;
}

static void update_watch(Link *l) {
    watch_set(&l->watch, l->fd, l->paused ? 0 : is_sent(l) || l->send_failed ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

/* After a failure we go on reading: a supervisor that stopped listening may say why. */
static void send_more(Link *l) {
    size_t head = controls_length(l);

    while (!is_sent(l) && !l->send_failed) {
        ssize_t n = l->sent < head ? send_with_fds(l->fd, l->controls + l->sent, head - l->sent,
                                                   l->content_fd, l->content_fd && l->sent == 0)
                                   : send_with_fds(l->fd, l->request + (l->sent - head),
                                                   l->request_length - (l->sent - head), NULL, 0);
        if (n == -EAGAIN)
            break;
        if (n < 0) {
            l->send_failed = true;
            (void) shutdown(l->fd, SHUT_WR);
        } else
            l->sent += (size_t) n;
    }
    if (l->send_failed && l->is_standby)
        repeat(l);
    else
        update_watch(l);
}

static void take_reply(Link *l, const Json *reply, size_t start, size_t end) {
    /* Our dispatch has an id. So this refuses what the standby was told to prepare, and it read no further.
     */
    if (l->is_standby && !l->heard && result_status(reply) != STATUS_OK &&
        json_is(json_get(reply, "id"), JSON_NULL)) {
        repeat(l);
        return;
    }

    autodone(buf) Buf line = l->in;
    l->in = (Buf){ 0 };
    line.length = end;
    buf_drop_front(&line, start);
    link_done(l);
    l->on_reply(l->context, reply, &line);
}

/* The first `scanned` bytes are known to hold no line end. */
static void take_lines(Link *l, size_t scanned) {
    size_t start = 0;

    for (char *end; (end = memchr(l->in.data + scanned, '\n', l->in.length - scanned)); start = scanned) {
        autoptr(json) Json *line = NULL;
        scanned = (size_t) (end - l->in.data) + 1;
        if (json_parse(l->in.data + start, scanned - start, JSON_LIMITS_TRUSTED, &line, NULL) < 0 ||
            line->type != JSON_OBJECT) {
            link_fail(l, LINK_GARBLED, "the supervisor's answer is not a JSON object");
            return;
        }

        const Json *event = json_get(line, "event");
        if (!event) {
            take_reply(l, line, start, scanned);
            return;
        }
        if (streq(json_string(event), "prepared"))
            continue;
        l->heard = true;
        if (l->on_event)
            l->on_event(l->context, line, l->in.data + start, scanned - start);
    }
    buf_drop_front(&l->in, start);
}

static void on_ready(void *context) {
    Link *l = context;

    if (!is_sent(l) && !l->send_failed) {
        send_more(l);
        if (!l->connected)
            return;
    }

    size_t scanned = l->in.length;
    ssize_t n = buf_read(&l->in, l->fd);
    if (n > 0)
        take_lines(l, scanned);
    else if (n == -ENOBUFS)
        link_fail(l, LINK_GARBLED, "the supervisor's answer is longer than any result");
    else if (n == -EAGAIN)
        return;
    else if (!l->heard && (n == -ECONNRESET || !is_sent(l)))
        repeat(l);
    else
        link_fail(l, LINK_LOST,
                  "the supervisor ended without a result; the operation may have run, in part or whole");
}

static void use_connection(Link *l, int fd) {
    l->fd = fd;
    l->connected = true;
    l->in.limit = RESULT_MAX_BYTES;
    send_more(l);
}

static void link_connect(void *context) {
    Link *l = context;
    SupervisorSocket *socket = l->socket;

    int fd = unix_connect(socket->path, SOCK_NONBLOCK);
    if (fd >= 0) {
        socket->down_since_usec = 0;
        use_connection(l, fd);
        return;
    }

    if (socket->down_since_usec == 0)
        socket->down_since_usec = now_usec();
    if (now_usec() - socket->down_since_usec < OUTAGE_GRACE_USEC) {
        timer_set(&l->retry, RETRY_USEC);
        return;
    }

    Error err;
    (void) fail(&err, fd, "check humanwork-sandbox-supervisor.socket: the supervisor cannot be reached");
    link_fail(l, LINK_UNREACHABLE, err.message);
}

static void on_deadline(void *context) {
    link_fail(context, LINK_LOST, "the supervisor did not answer in time");
}

void link_start(Link *l, int standby_fd) {
    l->watch = (Watch){ on_ready, l };
    l->retry = (Timer){ link_connect, l };
    l->deadline = (Timer){ on_deadline, l };
    l->repeats = 0;
    l->is_standby = standby_fd >= 0;
    if (l->timeout_usec > 0)
        timer_set(&l->deadline, l->timeout_usec);

    if (l->is_standby)
        use_connection(l, standby_fd);
    else
        link_connect(l);
}

void link_pause(Link *l, bool paused) {
    l->paused = paused;
    if (l->connected)
        update_watch(l);
}
