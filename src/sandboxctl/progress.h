/* Shows the progress of a transfer as one line on standard error. The line appears only on a terminal, and
 * only after the first half second. */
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
