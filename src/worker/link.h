/* One request to one supervisor, without blocking.
 *
 * A request is repeated on a new connection only when the kernel shows that nobody read its last byte: the
 * send failed, or the connection was reset, which for AF_UNIX means that the peer closed with data unread. No
 * supervisor acts on part of a request, so none is lost and none runs twice. */
#pragma once

#include "base/json.h"
#include "worker/loop.h"

typedef struct SupervisorSocket {
    const char *path;
    uint64_t down_since_usec; /* 0 while connecting works */
} SupervisorSocket;

typedef enum LinkFailure {
    LINK_UNREACHABLE, /* no supervisor has read the request */
    LINK_LOST,        /* one has, and ended without a reply */
    LINK_GARBLED,
} LinkFailure;

typedef struct Link {
    SupervisorSocket *socket;
    /* Both must last as long as the link. The request ends with its closing brace. */
    const char *controls; /* may be NULL */
    const char *request;
    size_t request_length;
    const int *content_fd; /* sent with the controls; may be NULL */

    uint64_t timeout_usec; /* 0: none */

    /* Lines come with their line end. on_event may be NULL. After either of the others the link is done. */
    void (*on_event)(void *context, const Json *event, const char *line, size_t length);
    void (*on_reply)(void *context, const Json *reply, Buf *line);
    void (*on_failure)(void *context, LinkFailure failure, const char *message);
    void *context;

    bool connected, is_standby, paused, send_failed, heard;
    int fd;
    size_t sent;
    unsigned repeats;
    Buf in;
    Watch watch;
    Timer retry, deadline;
} Link;

/* Takes over standby_fd, a connection that is open already, unless it is negative. May call on_failure. */
void link_start(Link *link, int standby_fd);
/* While paused nothing is read, so the supervisor has to wait. */
void link_pause(Link *link, bool paused);
/* Closes the connection, which cancels what is running. Safe on a link that is zeroed or done. */
void link_done(Link *link);

static inline bool link_is_active(const Link *link) {
    return link->connected || link->retry.source;
}
