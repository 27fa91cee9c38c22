#include "shared/egress-rules/wire.h"

static const struct {
    const char *name, *explanation;
} rulings[RULING_COUNT] = {
    [RULING_ALLOWED] = { NULL, "is allowed" },
    [RULING_NAME_NOT_RESOLVED] = { "name_not_resolved", "is allowed, but the name did not resolve" },
    [RULING_CONNECT_FAILED] = { "connect_failed", "is allowed, but did not accept a connection" },
    [RULING_UPSTREAM_FAILED] = { "upstream_failed", "is allowed, but the upstream proxy did not reach it" },
    [RULING_HOST_NOT_ALLOWED] = { "host_not_allowed", "is not on this operation's egress allowlist" },
    [RULING_PORT_NOT_ALLOWED] = { "port_not_allowed", "is on the egress allowlist only with another port" },
    [RULING_LOOPBACK_ADDRESS] = { "loopback_address", "leads to a loopback address" },
    [RULING_LINK_LOCAL_ADDRESS] = { "link_local_address", "leads to a link-local address" },
    [RULING_METADATA_ADDRESS] = { "metadata_address", "leads to a cloud metadata service" },
    [RULING_RESERVED_ADDRESS] = { "reserved_address", "leads to a reserved address" },
    [RULING_PRIVATE_ADDRESS] = { "private_address",
                                 "leads to a private address that egress.privateRanges does not list" },
    [RULING_HOST_ADDRESS] = { "host_address", "leads to the sandbox's own host" },
    [RULING_CONNECTION_LIMIT] = { "connection_limit", "would go over egress.maxConnections" },
    [RULING_BYTE_LIMIT] = { "byte_limit", "would go over egress.maxBytes" },
};

const char *ruling_name(Ruling ruling) {
    return rulings[ruling].name;
}

const char *ruling_explanation(Ruling ruling) {
    return rulings[ruling].explanation;
}
