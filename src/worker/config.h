/* The worker's own settings, SANDBOX_WORKER_*. docs/worker.md describes each. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

typedef struct Config {
    Hash token_hash; /* the token itself is not kept */
    bool production;
    uint64_t concurrency; /* 0: as the host allows */
    uint64_t org_concurrency, queue, org_queue;
    uint64_t standbys;
    uint64_t client_timeout_sec, drain_sec;
} Config;

/* The token credential comes before the environment file, and that before the environment. With env_file
 * NULL, the file is the credential of that name, if there is one. */
int config_load(const char *env_file, Config *ret, Error *err);

/* In a time that does not depend on the right token. */
bool config_token_matches(const Config *config, const char *token, size_t length);
