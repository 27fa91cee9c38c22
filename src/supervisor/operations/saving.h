/* Saves what a job left in its workspace to the operation's run. Logs are saved whatever the status, and
 * outputs only if it is ok. There are two halves, because the status is not final until after teardown. */
#pragma once

#include "supervisor/operations/operation.h"

/* Before teardown, this copies the files into the store's transit folder. */
void saving_collect(Operation *op);
/* After teardown, this moves them into the run. */
void saving_publish(Operation *op);
