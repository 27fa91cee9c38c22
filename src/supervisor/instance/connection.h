/* Reads and writes the bytes on a connection from a client. Only connection_close() blocks. */
#pragma once

#include "base/fd-passing.h"
#include "base/json.h"
#include "shared/protocol/frame.h"

typedef struct Connection {
    int fd;
    Buf in;
    Frame frame;     /* where the first object in `in` lies */
    size_t consumed; /* the length of the object before it */
    PassedFds passed;
    bool at_end; /* The client has finished sending. */
    Buf out;
    size_t out_sent;
} Connection;

/* Reads what has arrived. Returns whether there was anything, or -ENOBUFS past the limit on a request. */
int connection_receive(Connection *c);
/* Drops from `in` the object that frame has found. */
void connection_consume(Connection *c);

/* Queues one line, and sends as much as fits. It reports no failure, because the event loop notices a client
 * that has gone. */
void connection_send(Connection *c, const Json *line);
void connection_flush(Connection *c);

static inline size_t connection_backlog(const Connection *c) {
    return c->out.length - c->out_sent;
}

/* Sends what is still queued, for as long as the client keeps reading, and then closes. */
void connection_close(Connection *c);
/* Closes at once. */
void connection_done(Connection *c);
