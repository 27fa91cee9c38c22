/* ${name} in a runtime's environment and files, which lets programs size themselves to the sandbox. */
#pragma once

#include "shared/policy/policy.h"

/* How many threads the CPU limit keeps busy. */
static inline uint64_t limits_threads(const Limits *limits) {
    return (limits->cpu_percent + 99) / 100;
}

/* How many CPUs a sandbox sees. With one, a thread that spins would hold up the thread that it waits for. */
static inline uint64_t limits_cpus(const Limits *limits) {
    return max_u64(limits_threads(limits), 2);
}

/* -EINVAL for an unknown name. "$${" gives "${". A line with ${eachCpu} comes once for each CPU. */
int template_expand(const char *text, const Limits *limits, char **ret, Error *err);
