/* The part of the reclaim unit that empties slots. */
#pragma once

#include "shared/host/settings.h"

/* Empties each slot that the registry lists as orphaned, and reports it to the registry. A slot that cannot
 * be emptied stays out of use, and does not hold up the others. */
int slots_reclaim(const Settings *settings, Error *err);
