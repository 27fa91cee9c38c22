/* The cutover gate: whether this build, with this policy, may serve production. Only an attestation that a
 * trusted key has signed opens it; no setting does. */
#pragma once

#include "base/json.h"
#include "shared/host/settings.h"

/* These two are in the configuration directory. */
#define ATTESTATION_FILE "cutover-attestation.json"
#define TRUSTED_KEYS_FILE "cutover-keys.pem"
/* This one is in the shipped policy. */
#define CUTOVER_RULES_FILE "cutover.json"

/* A result's `cutover`: {"status": "GO" or "NO_GO", "reasons": [...]}. Without an attestation it costs one
 * failed open(). A hash that is not known matches nothing. */
Json *cutover_state(const Settings *settings, const Hash *build_id, const Hash *manifest_hash);

/* The whole health document. Takes over host_primitives: {"status", "sandboxBackend", the version and hash
 * fields of a result, "checks": [{"name", "status", "detail", "cure"}]}. */
Json *cutover_health(const Settings *settings, const Hash *build_id, const Hash *manifest_hash,
                     Json *host_primitives);
