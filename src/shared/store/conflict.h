/* A save conflicts if both its sandbox and someone else have changed what it checked out. */
#pragma once

#include "shared/store/batch.h"

/* Returns a path at which the run is no longer as it was checked out, or NULL. `stored` is what the same
 * selections hold now. */
const char *conflict_find_theirs(const Run *run, const Entries *checked_out, const Entries *stored);
/* Whether the sandbox has changed anything in its checkout, other than the time of a folder. The paths come
 * from selections_tidy(). */
bool conflict_has_ours(const Batch *batch, const Strv *paths);
