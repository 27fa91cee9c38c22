/* The link service's connections. Each brings one request. One that was given a link stays open, and its end
 * is the signal to remove that link. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "links/pair.h"
#include "shared/host/pool.h"

typedef struct LinkServer {
    sd_event *event;
    sd_event_source *listener;
    int route_fd;
    Pool pool;
    pid_t master; /* for a standalone service, the one process that it serves; otherwise 0 */
    int master_pidfd;
    LIST_HEAD(, LinkClient) clients;
    unsigned client_count;
} LinkServer;

int link_server_listen(LinkServer *server, int listen_fd, Error *err);
/* Takes over a link that an earlier process made. This is a StoredLinkHandler. */
int link_server_adopt(void *server, int connection_fd, const Pair *pair);
/* Removes every link. */
void link_server_remove_all(LinkServer *server);
/* Closes our descriptors, and leaves the links as they are. */
void link_server_done(LinkServer *server);
