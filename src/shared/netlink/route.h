/* Asks the kernel where it would send a packet. This needs no privilege. */
#pragma once

#include "shared/netlink/netlink.h"

typedef struct KernelRoute {
    bool is_local; /* this host receives the packet, perhaps as a broadcast or multicast */
    unsigned prefix_bits;
} KernelRoute;

/* address points to a struct in_addr or a struct in6_addr. If it leads nowhere, *ret is all zero. */
int route_find(int fd, int family, const void *address, KernelRoute *ret);
