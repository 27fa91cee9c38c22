/* Shows the progress of a transfer as one line on standard error. The line appears only on a terminal, and
 * only after the first half second. */
#pragma once

#include "sandboxctl/folders/pump.h"

typedef struct Progress {
    const char *verb;
    const Gauge *gauge;
    uint64_t started_usec, next_usec;
    bool drawn;
} Progress;

/* gauge may be NULL. If it is not, its figures are shown in place of those that progress_update() is given.
 */
Progress progress_start(const char *verb, const Gauge *gauge);
/* total is 0 if it is not known. */
void progress_update(Progress *progress, uint64_t done, uint64_t total);
/* Call this once an upload has been sent. A line that is on show then says that the host is saving. */
void progress_await_saving(Progress *progress);
/* Erases the line. */
void progress_done(Progress *progress);
