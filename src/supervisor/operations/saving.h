/* Saves what a job left in its workspace to the operation's run. Logs are saved whatever the status, and
 * outputs only if it is ok. The functions are called in this order, with the rest of the operation between.
 */
#pragma once

#include "supervisor/operations/operation.h"

/* Before the job starts, this makes the transit folder. If the run is deleted from now on, nothing is saved.
 */
void saving_begin(Operation *op);
/* Before teardown, this copies what has changed into transit. */
void saving_collect(Operation *op);
/* While a cancel can still be accepted, this waits for the run's lock. */
void saving_lock(Operation *op);
/* Once the status is settled, this moves the outputs and the logs into the run together, and unlocks it. */
void saving_publish(Operation *op);
/* Frees what a save has kept, and leaves it ready for another. */
void saving_done(Saving *saving);

/* A session saves many times, and calls these in place of the first four. */

typedef enum LiveSave {
    SAVE_AT_REST,    /* No step runs. */
    SAVE_AMID_STEPS, /* Steps are frozen, and will go on. */
    SAVE_LAST,       /* If this succeeds, no step will run again. */
    SAVE_LOGS_ONLY,
} LiveSave;

/* Before the checkout is copied, this takes hold of its paths in the run. A failure sets op->verdict. */
int saving_begin_live(Operation *op);
/* Makes one whole save. op->verdict and op->saving then say how it went. */
void saving_live(Operation *op, LiveSave what);
/* Lets go of the run and of the workspace. It does nothing for an operation of another kind. */
void saving_end_live(Operation *op);
