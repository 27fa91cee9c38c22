/* Provides the seccomp filter for one kind of operation. Compiling it takes as long as the rest of a launch,
 * so it is cached for as long as its sources do not change. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/seccomp/filter.h"

typedef struct FilterOrder {
    const Settings *settings;
    int cache_fd;
    const Hash *build_id;
    const Manifest *manifest;
    OperationKind kind;
    bool has_browser; /* The files of browser_action are added to the kind's own. */
} FilterOrder;

/* Adds the filter's source files to stamps. The hash covers both BPF programs, exactly as they will be
 * loaded. */
int filter_obtain(const FilterOrder *order, Stamps *stamps, Filter *ret, Hash *ret_hash, Error *err);
