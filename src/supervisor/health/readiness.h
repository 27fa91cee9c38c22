/* Finds out whether this host can run operations, by trying each thing that they depend on. */
#pragma once

#include "supervisor/instance/supervisor.h"

/* Returns the health document. Unless it is to be thorough, a slow check that has passed since boot is not
 * made again. */
Json *readiness_health(Supervisor *s, bool thorough);

/* Answers the cutover control, without any of the checks. A worker asks every few seconds, and each refusal
 * would be journalled. So a host whose settings or policy do not load gets an answer too, which is NO_GO. */
Json *readiness_cutover(Supervisor *s);

/* Prints the health document, for --health. Returns the exit status. */
int readiness_print(Error *err);
