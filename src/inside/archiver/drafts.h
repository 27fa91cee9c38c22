/* Removes the drafts (file-steps.h) of handlers that were killed. A failure is left for the next sweep. */
#pragma once

#include "base/strv.h"

void drafts_sweep(int dir_fd);
/* The same for a folder whose names have been listed already. */
void drafts_sweep_listed(int dir_fd, const Strv *names);
