/* On the development backend each supervisor has a link service of its own, as its child. */
#pragma once

#include "shared/host/settings.h"

/* Must be called while this process still has CAP_NET_ADMIN. A failure is kept for the first operation that
 * needs a link, so that others can still run. */
void links_start(const Settings *settings);
