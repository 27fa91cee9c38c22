/* Where the kernel would send a packet. Asking needs no privilege. */
#pragma once

#include "shared/netlink/netlink.h"

typedef struct Route {
    bool is_local; /* it is delivered to this host, alone or among others */
    unsigned prefix_bits;
} Route;

/* address is a struct in_addr or a struct in6_addr. */
int route_find(int fd, int family, const void *address, Route *ret);
