/* Counts the system calls that seccomp refuses, so that the result can name them. bwrap's filter refuses
 * these calls whatever happens here. A second filter sends the same calls to a listener in sandbox-init,
 * which counts each one and answers EPERM. The listener lets no refused call continue. */
#pragma once

#include "base/macro.h"
#include "shared/sandbox-wire/wire.h"

typedef struct Refusals {
    int listener_fd;
    RefusalTable table;
    uint64_t segments_max_bytes; /* for a session; segments.h explains it */
} Refusals;

/* Stacks the filter on this process and its future children. From here on, this process must make no call
 * that is refused: it would wait for its own answer. */
int refusals_start(Refusals *refusals, int table_fd);

/* Answers one waiting call. If the policy knows the call, count() is called first, and the result is true. */
bool refusals_answer(const Refusals *refusals, void (*count)(void *context, pid_t caller, uint64_t number),
                     void *context);

void refusal_tally_add(RefusalTally *tally, uint64_t number);
