/* The seccomp filter of one kind of operation. Compiling it takes as long as the rest of a launch, so it is
 * kept while its sources stay. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/seccomp/filter.h"

typedef struct FilterOrder {
    const Settings *settings;
    int cache_fd;
    const Hash *build_id;
    const Manifest *manifest;
    OperationKind kind;
} FilterOrder;

/* Adds its sources to stamps. The hash is of both programs, as they will be loaded. */
int filter_obtain(const FilterOrder *order, Stamps *stamps, Filter *ret, Hash *ret_hash, Error *err);
