/* The bytes on the supervisor's one connection. Nothing here blocks but connection_close(). */
#pragma once

#include "base/fd-passing.h"
#include "base/json.h"
#include "shared/protocol/frame.h"

typedef struct Connection {
    int fd;
    Buf in;
    Frame frame;     /* of the object at the start of in */
    size_t consumed; /* the length of the one before */
    PassedFds passed;
    bool at_end; /* the client sends no more */
    Buf out;
    size_t out_sent;
} Connection;

/* Reads what has arrived. Returns whether there was anything, or -ENOBUFS past the limit on a request. */
int connection_receive(Connection *c);
/* Forgets the object that frame has found. */
void connection_consume(Connection *c);

/* Queues one line, and sends what fits. A client that has gone is noticed elsewhere, by its hang-up. */
void connection_send(Connection *c, const Json *line);
void connection_flush(Connection *c);

static inline size_t connection_backlog(const Connection *c) {
    return c->out.length - c->out_sent;
}

/* Sends the rest, for as long as the client keeps reading. */
void connection_close(Connection *c);
