/* The link: the veth pair that joins a sandbox's network namespace to the host's. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "supervisor/network/endpoints.h"

typedef struct LinkEnd {
    int route_fd; /* a routing socket in the namespace of this end */
    int index;    /* the interface's index; 0 until it exists */
} LinkEnd;

typedef struct Link {
    LinkName name;
    LinkEnd host, sandbox;
    pthread_t remover;
    bool has_remover;
} Link;

#define LINK_NONE ((Link){ .host.route_fd = -1, .sandbox.route_fd = -1 })

/* Makes the pair, with both ends down. Fails if the host already uses one of the two addresses. The caller
 * must have set sandbox.route_fd. */
int link_create(Link *link, const Endpoints *ends, int namespace_fd, Error *err);
/* Returns once packets can pass. */
int link_bring_up(const Link *link, const Endpoints *ends, Error *err);
/* Returns once the host no longer has the link, its address or its route. Needs no capability. */
int link_remove(Link *link, Error *err);
void link_done(Link *link);
