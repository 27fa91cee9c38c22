/* The addresses of the /30 that a proxy-only operation leases, and the name of the network link that carries
 * it. The link service creates the link, and the registry frees the lease once no link has that name.
 * Addresses are in host byte order. */
#pragma once

#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>

#define SUBNET_PREFIX_BITS 30

/* By default no network manager takes over links with this prefix. systemd-networkd would take "ve-". */
#define LINK_NAME_PREFIX "hwsb"

typedef struct LinkName {
    char text[IFNAMSIZ];
} LinkName;

/* 169.254.128.4/30 gives "hwsba9fe8004". */
static inline LinkName subnet_link_name(uint32_t subnet) {
    LinkName name;
    snprintf(name.text, sizeof name.text, LINK_NAME_PREFIX "%08" PRIx32, subnet);
    return name;
}

static inline uint32_t subnet_host_address(uint32_t subnet) {
    return subnet + 1;
}

static inline uint32_t subnet_sandbox_address(uint32_t subnet) {
    return subnet + 2;
}
