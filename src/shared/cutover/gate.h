/* The cutover gate: whether these programs, with this policy, may serve production. Only an attestation that
 * a trusted key has signed opens it; no setting does. */
#pragma once

#include "shared/policy/policy.h"

/* What the supervisor knows of its host. */
typedef struct GateHost {
    const Settings *settings; /* empty if they could not be read */
    int cache_fd;
    const Hash *build_id;
    const Policy *policy; /* NULL if it could not be read */
} GateHost;

/* A result's `cutover`: {"status": "GO" or "NO_GO", "reasons": [...]}. Without an attestation it costs one
 * failed open(). */
Json *cutover_state(GateHost host);

/* The whole health document. Takes over host_primitives: {"status", "sandboxBackend", the version and hash
 * fields of a result, "checks": [{"name", "status", "detail", "cure"}]}, and adds to it the rest of what an
 * attestation binds. */
Json *cutover_health(GateHost host, Json *host_primitives);
