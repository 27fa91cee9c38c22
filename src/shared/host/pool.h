/* The pool of /30 subnets that proxy-only operations lease. This code makes no system calls. Addresses are in
 * host byte order. */
#pragma once

#include "base/error.h"

#define POOL_VARIABLE "HUMANWORK_SANDBOX_PROXY_POOL"
#define POOL_DEFAULT "169.254.128.0/17"

/* The number of /30s in 169.254.0.0/16, within which every pool lies. */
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
/* Adds each /30 that the route touches, unless the route covers all link-local addresses, as a default route
 * does. */
void subnet_set_add_route(SubnetSet *set, Prefix route);

typedef struct Pool {
    Prefix range;
    /* The search goes round the pool from here, so a subnet is not leased again soon after its last lease. */
    uint32_t cursor;
} Pool;

int pool_parse(const char *text, Pool *ret, Error *err);
/* Returns whether the address is the first of a /30 that the pool may lease. */
bool pool_has(const Pool *pool, uint32_t subnet);
/* Finds the next /30 that is neither taken nor reserved for a cloud's services. Returns -EBUSY if there is
 * none. */
int pool_next(Pool *pool, const SubnetSet *taken, uint32_t *ret_subnet);

typedef struct SubnetText {
    char text[sizeof "255.255.255.255/30"];
} SubnetText;
SubnetText subnet_format(uint32_t subnet);
