/* Whether this host can run operations, found by trying each primitive. */
#pragma once

#include "supervisor/supervisor.h"

/* The health document. */
Json *readiness_health(Supervisor *s);

/* For --health. Returns the exit status. */
int readiness_print(Error *err);
