/* Whether this host can run operations, found by trying each primitive. */
#pragma once

#include "supervisor/instance/supervisor.h"

/* The health document. Unless it is to be thorough, a slow check that has passed since boot is not made
 * again. */
Json *readiness_health(Supervisor *s, bool thorough);

/* For --health. Returns the exit status. */
int readiness_print(Error *err);
