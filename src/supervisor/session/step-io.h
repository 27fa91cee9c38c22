/* Moves a step's bytes: its input, its output, its handler's report and its terminal. Nothing here blocks. */
#pragma once

#include "supervisor/sandbox/steps.h"
#include "supervisor/session/step.h"

/* Gives the job and the order each descriptor that the kind has not. A failure sets the step's verdict. */
int step_io_open(Step *step, JobDraft *job, LaneOrder *order);
void step_io_watch(Step *step, Turn *turn);
void step_io_advance(Step *step);
/* Reads what is left, once the step's processes are gone. */
void step_io_drain(Step *step);
void step_io_done(Step *step);

/* Ends the step's input. A terminal cannot be closed halfway, so it gets the character that means the same.
 */
void step_close_input(Step *step);
int step_resize(Step *step, TerminalSize size);
