/* Reads the host's routes, so that no subnet is leased that the host already uses. */
#pragma once

#include "shared/host/pool.h"

/* Adds each link-local /30 that a route of the host touches, in any routing table. The local table has a
 * route for each of the host's own addresses, so those are included. */
int routes_collect(SubnetSet *taken);
