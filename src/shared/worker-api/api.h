/* The names in the worker's HTTP interface that its clients use too. docs/openapi.json has the whole. */
#pragma once

#include "shared/host/settings.h"

#define OPS_ROUTE "/v1/sandbox/ops"
#define RUNS_ROUTE "/v1/sandbox/runs"
#define RUNTIMES_ROUTE "/v1/sandbox/runtimes"

#define JSON_TYPE "application/json"
#define NDJSON_TYPE "application/x-ndjson"

/* A load balancer hashes the run's id, to keep the run on the host that has its artifacts. */
#define RUN_HEADER "X-Humanwork-Run"
/* On a download, whose body has no room for it. */
#define OPERATION_HEADER "X-Humanwork-Operation"

#define TOKEN_MAX_BYTES 4096
#define TOKEN_RULE "must be 1 to 4096 ASCII letters, digits and punctuation marks, with no space"

static inline bool token_is_valid(const char *token) {
    size_t length = 0;
    while (token[length] > ' ' && token[length] < 0x7f)
        length++;
    return length > 0 && length <= TOKEN_MAX_BYTES && !token[length];
}
