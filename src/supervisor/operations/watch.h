/* The event loop of a running job. */
#pragma once

#include "supervisor/operations/operation.h"

/* Moves the job's input and output, and returns when its first process has ended, or something has gone wrong
 * that means it must be ended. */
void watch_run(Operation *op);
