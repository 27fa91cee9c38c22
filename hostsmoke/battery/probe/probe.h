/* A probe tries one thing and returns the errno that it got, or 0 if the attempt worked. It knows nothing of
 * what the answer should be. */
#pragma once

#include "base/macro.h"

typedef struct Probe {
    const char *name;
    int (*attempt)(void); /* or NULL, to make the call below */
    long number;
    unsigned long args[5];
} Probe;

/* Each ends with a row that has no name. */
extern const Probe call_probes[], file_probes[], limit_probes[], neighbour_probes[], network_probes[];

/* What a copy of this program exits with, when it is started with no arguments. */
#define EXIT_STARTED 42

/* The value of a NAME=value argument. The battery made everything that these name. */
const char *fixture(const char *name);
uint64_t fixture_number(const char *name);

/* For the steps before the attempt: if one fails, the probe reports that it did not run. */
long require(long result);

static inline int outcome(long result) {
    return result < 0 ? errno : 0;
}
