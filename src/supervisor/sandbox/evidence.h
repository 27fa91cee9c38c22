/* What the kernel says about a sandbox, in the form in which a result reports it. */
#pragma once

#include "shared/protocol/keep.h"
#include "shared/protocol/result.h"

/* The limits that were in force, as read back, and the mechanism behind each. */
typedef struct ReadBack {
    StatedLimits limits;
    Enforcement enforcement;
    Keep keep;
} ReadBack;

/* What a sandbox used, and which of its limits it ran into. */
typedef struct Consumption {
    Usage usage;
    bool hit_pids, hit_memory, was_throttled;
} Consumption;
