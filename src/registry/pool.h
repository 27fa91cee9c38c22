/* The /30s that proxy-only operations lease. No system calls. Addresses are in host byte order. */
#pragma once

#include "base/error.h"

#define POOL_VARIABLE "HUMANWORK_SANDBOX_PROXY_POOL"
#define POOL_DEFAULT "169.254.128.0/17"

/* In 169.254.0.0/16, where every pool lies. */
#define LINK_LOCAL_SUBNETS 16384

typedef struct Prefix {
    uint32_t address;
    unsigned bits;
} Prefix;

/* A set of link-local /30s. */
typedef struct SubnetSet {
    uint64_t words[LINK_LOCAL_SUBNETS / 64];
} SubnetSet;

/* Adds each /30 that the prefix touches. */
void subnet_set_add(SubnetSet *set, Prefix prefix);
/* The same for a route, unless it covers all link-local addresses, as a default route does. */
void subnet_set_add_route(SubnetSet *set, Prefix route);

typedef struct Pool {
    Prefix range;
    uint32_t cursor; /* leases go round the pool, so the one just released is the last to be used again */
} Pool;

int pool_parse(const char *text, Pool *ret, Error *err);
/* The next /30 that is neither taken nor reserved for a cloud's services, or -EBUSY. */
int pool_next(Pool *pool, const SubnetSet *taken, uint32_t *ret_subnet);

typedef struct SubnetText {
    char text[sizeof "255.255.255.255/30"];
} SubnetText;
SubnetText subnet_format(uint32_t subnet);
