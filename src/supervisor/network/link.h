/* The supervisor's side of a link. The link service makes the pair and configures the host's end. The rest
 * happens in the sandbox's namespace, and needs no capability on the host. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "shared/link/end.h"
#include "supervisor/network/link-service.h"

typedef struct Link {
    LinkName name;
    LinkEnd host, sandbox;
    LinkGrant grant;
    pthread_t remover;
    bool has_remover;
} Link;

#define LINK_NONE ((Link){ .host.route_fd = -1, .sandbox.route_fd = -1, .grant = { -1, -1 } })

/* Has the service at that socket make the pair. The sandbox's end is still down afterwards. The caller must
 * have set sandbox.route_fd. */
int link_create(Link *link, const char *service, const Endpoints *ends, int namespace_fd, Error *err);
/* Returns once packets can pass. */
int link_bring_up(const Link *link, const Endpoints *ends, Error *err);
/* Returns once the host no longer has the link, its address or its route. This works without the service. */
int link_remove(Link *link, Error *err);
void link_done(Link *link);
