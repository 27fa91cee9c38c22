/* The interfaces of the registry's one object. */
#pragma once

#include "registry/server.h"

/* For operators and the worker, on the system bus and the private socket. */
int public_interface_add(sd_bus *bus, Server *server);

/* On the private socket only. */
int supervisor_interface_add(Peer *peer);
int reclaim_interface_add(Peer *peer);
