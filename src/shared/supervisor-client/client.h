/* A blocking client for the supervisor socket: it sends one request and waits for the reply. */
#pragma once

#include "shared/protocol/dispatch.h"

typedef struct Exchange {
    /* A dispatch or a control, as JSON text. It is sent unchecked, because the supervisor validates it. */
    const char *request;
    size_t request_length;

    /* Called for each event that precedes the reply. A negative return ends the exchange, and closing the
     * socket then cancels the operation. */
    int (*on_event)(const Json *event, void *context);
    bool want_output; /* ask for stdout and stderr events */

    /* For an artifact operation: the pipe end through which the supervisor reads or writes the file's
     * content. The exchange passes it to the supervisor and then closes it. */
    int *content_fd;
    uint64_t content_bytes; /* the size of an upload, or NOT_GIVEN */

    /* While it waits, the exchange calls ready() whenever fd has one of the poll() events. A callback may
     * change the watches, and end one by setting ready to NULL. A negative return ends the exchange. */
    struct {
        int fd;
        short events;
        int (*ready)(struct Exchange *exchange);
    } watches[2];

    void *context;
} Exchange;

/* Sends the request and waits for the reply. If the connection ends without a reply, this makes up a result
 * with the reason supervisor_lost. */
int client_exchange(int socket_fd, Exchange *x, Json **ret_reply, Error *err);

/* Does the same on either kind of socket, but makes up nothing. address is the control that begins a
 * connection to a session, or NULL. Returns 1 with the reply, and 0 if the connection ended without one. */
int client_converse(int socket_fd, const Json *address, Exchange *x, Json **ret_reply, Error *err);

/* Returns a connected socket. After a failure, the message tells the user what to check. */
int client_connect(const char *socket_path, Error *err);
