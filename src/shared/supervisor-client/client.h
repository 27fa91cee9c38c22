/* One blocking exchange on the supervisor socket. */
#pragma once

#include "shared/protocol/dispatch.h"

typedef struct Exchange {
    /* A dispatch or a control object, as text. It is sent as it is; the supervisor judges it. */
    const char *request;
    size_t request_length;

    /* Each line that precedes the result. A negative return ends the exchange, which cancels. */
    int (*on_event)(const Json *event, void *context);
    bool want_output; /* ask for stdout and stderr events */

    /* For an artifact operation: a pipe end for the supervisor, which the exchange closes once it is sent. */
    int *content_fd;
    uint64_t content_bytes; /* of an upload, or NOT_GIVEN */

    /* While it waits, the exchange calls ready() whenever fd has one of the poll() events. A callback may
     * change the watches, and end one by setting ready to NULL. A negative return ends the exchange. */
    struct {
        int fd;
        short events;
        int (*ready)(struct Exchange *exchange);
    } watches[2];

    void *context;
} Exchange;

/* Gives the reply. If the connection ends without one, that is a result too: supervisor_lost. */
int client_exchange(int socket_fd, Exchange *x, Json **ret_reply, Error *err);

/* Connects, and on failure says what to check. */
int client_connect(const char *socket_path, Error *err);
