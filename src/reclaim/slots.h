#pragma once

#include "shared/host/settings.h"

/* Empties each slot that the registry lists as orphaned, and tells it. A slot that cannot be emptied holds up
 * no other, and stays out of use. */
int slots_reclaim(const Settings *settings, Error *err);
