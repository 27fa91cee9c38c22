/* Connections to the private socket, and who may do what over them. */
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
/* Leaves their dossiers as they are. */
void peers_done(Server *server);

/* Whether it has the rights of the service user, who owns the slots. */
bool peer_is_service(const Peer *peer);
/* Whether it may lease and have records signed. Gives the cgroup of its unit, or NULL if it has none. */
bool peer_is_supervisor(const Peer *peer, char **ret_cgroup);

/* Ends a standalone registry that nobody needs. */
void peers_exit_if_idle(Server *server);
