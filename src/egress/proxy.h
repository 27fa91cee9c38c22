/* The state that all of the proxy's connections share. */
#pragma once

#include "egress/relay.h"
#include "egress/resolver.h"
#include "shared/egress-rules/rules.h"
#include "shared/egress-rules/wire.h"

/* This many connections are accepted beyond the policy's limit, so that their clients get an error that names
 * the limit. */
#define PROXY_SPARE_CONNECTIONS 64

typedef struct Proxy {
    sd_event *event;
    sd_event_source *listener;
    struct in_addr peer;
    EgressPolicy policy;
    Ledger *ledger;
    Resolver *resolver;
    int route_fd;
    Relay relay;
    uint64_t n_accepted;
    uint64_t n_admitted; /* the accepted connections that were allowed to dial */
} Proxy;

static inline bool proxy_has_upstream(const Proxy *proxy) {
    return proxy->policy.upstream.port != 0;
}
