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
