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

typedef enum CallFailure {
    CALL_UNREACHABLE, /* no supervisor has read the request */
    CALL_LOST,        /* one has, and ended without a reply */
    CALL_GARBLED,
} CallFailure;

typedef struct SupervisorCall {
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
    void (*on_failure)(void *context, CallFailure failure, const char *message);
    void *context;

    bool connected, is_standby, paused, send_failed, heard;
    int fd;
    size_t sent;
    unsigned repeats;
    Buf in;
    FdWatch watch;
    Timer retry, deadline;
} SupervisorCall;

/* Takes over standby_fd, a connection that is open already, unless it is negative. May call on_failure. */
void call_start(SupervisorCall *call, int standby_fd);
/* While paused nothing is read, so the supervisor has to wait. */
void call_pause(SupervisorCall *call, bool paused);
/* Closes the connection, which cancels what is running. Safe on a link that is zeroed or done. */
void call_done(SupervisorCall *call);

static inline bool call_is_active(const SupervisorCall *call) {
    return call->connected || call->retry.source;
}
