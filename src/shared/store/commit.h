/* Makes a list of changes to a run, all or none of them, whenever the process or the power fails.
 *
 *   1. The new files are in a transit folder, and on disk. A list of the renames that will put them in place
 *      is added, and an empty draft of the index. The folder is moved into the run, as saving/, and synced.
 *   2. The renames are made. Whatever they displace goes into saving/, so each can be undone.
 *   3. The new index is written into the draft, which is then renamed into place. That is the commit.
 *   4. saving/ is moved out again, to be deleted once the run is unlocked.
 *
 * So a run that has saving/ with the draft in it must be rolled back, and without the draft it is complete.
 * Rolling back needs no new room, which finishing a save would. */
#pragma once

#include "shared/store/index.h"
#include "shared/store/transit.h"

#define SAVING_DIR "saving"

/* The run has the changes, but the disk has not confirmed it. */
#define COMMIT_UNSYNCED (-EINPROGRESS)

/* The caller holds the run's lock for writing. The changes are sorted, and list every entry that is added,
 * changed or removed, also below a folder that is. The index is out of date afterwards. A failure leaves the
 * run as it was, unless it is COMMIT_UNSYNCED. */
int commit_changes(int run_fd, int files_fd, const Index *index, Entries *changes, const Transit *transit);

/* Whether a save in this run was cut short. */
bool commit_is_pending(int run_fd);
/* Rolls such a save back unless it was committed, and deletes what it left. The caller holds the run's lock
 * for writing. */
int commit_recover(int run_fd, int files_fd);
