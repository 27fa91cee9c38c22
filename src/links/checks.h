/* What must be true before the link service acts. It trusts no supervisor, so it checks every request in
 * full. These functions change nothing. */
#pragma once

#include <sys/socket.h>

#include "shared/host/pool.h"
#include "shared/link/wire.h"

/* Checks that this process may make links in its network namespace. */
int check_privilege(int route_fd, Error *err);
/* Checks that the peer is root, or runs in a supervisor's unit. */
int check_peer_is_supervisor(const struct ucred *peer, Error *err);
/* Checks that the request names a port, and a /30 that the pool may lease. */
int check_numbers(const LinkRequest *request, const Pool *pool, Error *err);
/* Checks that fd is a network namespace which belongs to a user namespace that the peer's user made. That
 * rules out the host's own, and those of other users' containers. */
int check_namespace(int fd, const struct ucred *peer, Error *err);
