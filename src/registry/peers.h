/* A peer is a connection to the registry's private socket. This file accepts peers, and says what each may
 * do. */
#pragma once

#include <sys/socket.h>

#include "registry/server.h"

struct Peer {
    Server *server;
    struct ucred credentials;
    sd_event_source *first_byte; /* owns the socket until there is a bus */
    sd_bus *bus;
    Dossier *dossier;
    LIST_ENTRY(Peer) link;
};

int peers_listen(Server *server, int listen_fd, Error *err);
/* Closes every connection. The dossiers stay as they are, for the supervisors to reconnect to. */
void peers_done(Server *server);

/* Returns whether the peer has the rights of the service user, who owns the slots. */
bool peer_is_service(const Peer *peer);
/* Returns whether the peer may take leases and have records signed. *ret_cgroup is the cgroup of its
 * supervisor unit, or NULL if it runs in none. */
bool peer_is_supervisor(const Peer *peer, char **ret_cgroup);
/* Cuts a process's cgroup path after its unit. Returns NULL if that unit is not a supervisor's. */
char *supervisor_unit_cgroup(const char *cgroup);

/* Ends a standalone registry once it has no peer and no dossier. */
void peers_exit_if_idle(Server *server);
