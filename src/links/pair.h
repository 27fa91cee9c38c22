/* A veth pair that this service made, and the host's firewall rules for it. This file holds every change that
 * the service makes to the host. The rules are loaded before the link comes up, and are unloaded only when it
 * is gone. */
#pragma once

#include "base/error.h"
#include "shared/link/endpoints.h"

typedef struct Pair {
    uint32_t subnet; /* in host byte order */
    int index;       /* of the host's end; 0 until the pair exists */
    int rules_fd;    /* the socket that the rules belong to */
} Pair;

#define PAIR_NONE ((Pair){ .rules_fd = -1 })

/* Makes the pair with both ends down, and loads the rules. It refuses a name or an address that the host
 * already uses. If pair->index is set afterwards, the pair needs pair_remove() even though this failed. */
int pair_create(Pair *pair, int route_fd, const Endpoints *ends, int namespace_fd, Error *err);
/* Configures the host's end. */
int pair_bring_up(const Pair *pair, int route_fd, const Endpoints *ends, Error *err);
/* Deletes the link if it still exists, and then the rules. If this fails, the rules are still in force. */
int pair_remove(const Pair *pair, int route_fd, Error *err);
