#include "egress-rules/wire.h"

static const struct {
    const char *name, *explanation;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_ALLOWED] = { NULL, "is allowed" },
    [VERDICT_NAME_NOT_RESOLVED] = { "name_not_resolved", "is allowed, but the name did not resolve" },
    [VERDICT_CONNECT_FAILED] = { "connect_failed", "is allowed, but did not accept a connection" },
    [VERDICT_UPSTREAM_FAILED] = { "upstream_failed", "is allowed, but the upstream proxy did not reach it" },
    [VERDICT_HOST_NOT_ALLOWED] = { "host_not_allowed", "is not on this operation's egress allowlist" },
    [VERDICT_PORT_NOT_ALLOWED] = { "port_not_allowed", "is on the egress allowlist only with another port" },
    [VERDICT_LOOPBACK_ADDRESS] = { "loopback_address", "leads to a loopback address" },
    [VERDICT_LINK_LOCAL_ADDRESS] = { "link_local_address", "leads to a link-local address" },
    [VERDICT_METADATA_ADDRESS] = { "metadata_address", "leads to a cloud metadata service" },
    [VERDICT_RESERVED_ADDRESS] = { "reserved_address", "leads to a reserved address" },
    [VERDICT_PRIVATE_ADDRESS] = { "private_address",
                                  "leads to a private address that egress.privateRanges does not list" },
    [VERDICT_HOST_ADDRESS] = { "host_address", "leads to the sandbox's own host" },
    [VERDICT_CONNECTION_LIMIT] = { "connection_limit", "would go over egress.maxConnections" },
    [VERDICT_BYTE_LIMIT] = { "byte_limit", "would go over egress.maxBytes" },
};

const char *verdict_name(Verdict verdict) {
    return verdicts[verdict].name;
}

const char *verdict_explanation(Verdict verdict) {
    return verdicts[verdict].explanation;
}
