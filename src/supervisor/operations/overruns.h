/* Notices when a job runs into one of its limits. Each function adds the limit to the result's limitsHit, and
 * fails the operation if the job cannot be said to have run to its end. */
#pragma once

#include "supervisor/operations/operation.h"

/* The kernel does not end a job that fills its workspace, nor one that goes over the development backend's
 * memory limit. This looks for both while the job runs, and returns the time at which to look again. */
uint64_t overruns_look(Operation *op);
/* Each is called once, when the job's processes are gone. */
void overruns_check_usage(Operation *op, const Consumption *used);
void overruns_check_workspace(Operation *op);
/* Takes the place of the last for a step. A step that found the workspace full is not to blame for that. */
void overruns_check_after_step(Operation *op, bool program_failed);

/* The activity is what the operation was still doing, such as "running". */
void overrun_of_time(Operation *op, const char *activity);
void overrun_of_output(Operation *op);
void overrun_of_area(Operation *op, Area area);
/* Refuses, before go, something that would not fit in an area. */
int overrun_foreseen(Operation *op, Area area, const char *what, Tally needed);
