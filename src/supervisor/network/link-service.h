/* Asks the link service, humanwork-sandbox-links, for what a supervisor has no capability to do. The address
 * of a service is the path of its socket, or "@" and a name in the abstract namespace. */
#pragma once

#include "shared/host/settings.h"
#include "shared/link/endpoints.h"

/* A service that is restarted drops the requests that it has not answered, and they are then sent again. */
#define LINK_SERVICE_ATTEMPTS 3

typedef struct LinkGrant {
    int connection_fd; /* Closing this makes the service remove the link, and then the host's rules. */
    int rules_fd;      /* While this is open, the host's rules stay even if the service is stopped. */
    int host_index;
} LinkGrant;

/* Asks whether the service can make links. */
int link_service_check(const char *address, Error *err);
/* Asks once for a link to the namespace. Returns -ECONNRESET if the service ended without an answer. */
int link_service_make(const char *address, const Endpoints *ends, int namespace_fd, LinkGrant *ret,
                      Error *err);

/* A link service that is a child of this process, and serves no other. */
typedef struct OwnLinkService {
    int pidfd;
    char address[16];
} OwnLinkService;

#define OWN_LINK_SERVICE_NONE ((OwnLinkService){ .pidfd = -1 })

/* The child inherits CAP_NET_ADMIN if we have it. pool is the value of its setting, or NULL. */
int own_link_service_start(OwnLinkService *service, const Settings *settings, const char *pool, Error *err);
void own_link_service_done(OwnLinkService *service);
