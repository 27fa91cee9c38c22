/* One line on standard error that follows a transfer. It appears only on a terminal, and only once the
 * transfer has lasted long enough for a person to wonder. */
#pragma once

#include "base/macro.h"

typedef struct Progress {
    const char *verb;
    uint64_t started_usec, next_usec;
    bool drawn;
} Progress;

Progress progress_start(const char *verb);
/* total is 0 if it is not known. */
void progress_update(Progress *progress, uint64_t done, uint64_t total);
/* Erases the line. */
void progress_done(Progress *progress);
