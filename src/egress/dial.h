/* Reaches an allowed destination: resolves its name once, checks each address, and connects to one that
 * passed. With an upstream proxy it checks the same, and connects to that proxy. */
#pragma once

#include "egress/proxy.h"

typedef struct Dial Dial;
struct Dial {
    Proxy *proxy;
    const Destination *destination;
    /* Called once, from the event loop. The dial must stay until then. */
    void (*on_done)(void *context);
    void *context;

    Ruling ruling;
    int fd;          /* connected, if the ruling allows */
    Address address; /* that it leads to */

    Lookup lookup;
    size_t n_tried;
    bool is_settled;
    sd_event_source *timer, *io;
};

/* The first four fields are set, and fd is -1. */
int dial_start(Dial *dial);
void dial_done(Dial *dial);
