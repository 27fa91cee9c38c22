/* Moves bytes between sockets, within the operation's byte budget. */
#pragma once

#include "base/buf.h"
#include "base/fd.h"
#include "egress/http.h"

/* What all flows share. The pipe is empty between calls, so one is enough. Its pages count against a limit
 * that the service user shares with every sandbox. */
typedef struct Relay {
    Pipe pipe;
    uint64_t budget_bytes;
    uint64_t held_bytes; /* read, and waiting for a receiver that is slow */
} Relay;

/* One direction of a connection. */
typedef struct Flow {
    int from, to;
    HttpMessage *message; /* what is read goes through it, until it is raw */
    Buf pending;
    uint64_t held_bytes;
    uint64_t *counters[2]; /* each grows by what is delivered */
    bool has_ended;
} Flow;

int relay_open(Relay *ret);

/* Reads once into flow->pending. Returns 1 for bytes, 0 for none yet or the end of the input. */
int flow_read(Flow *flow, Error *err);
/* Moves what can be moved without waiting, and passes the end on. Returns 1 if there was progress. -EDQUOT
 * when a byte would exceed the budget, -EBADMSG with err for bad HTTP. */
int flow_pump(Flow *flow, Relay *relay, Error *err);
/* Drops what is pending, and reads no more. */
void flow_stop(Flow *flow, Relay *relay);

static inline bool flow_wants_output(const Flow *flow) {
    return flow->pending.length > 0;
}

static inline bool flow_wants_input(const Flow *flow) {
    return !flow->has_ended && !flow_wants_output(flow);
}
