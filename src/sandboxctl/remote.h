/* What a worker can be asked, beyond the calls in target.h. */
#pragma once

#include "sandboxctl/target.h"

/* An operation's state, with its record if it has finished. -ENOENT if the host does not know it. */
int remote_inspect(const Invocation *inv, const char *id, Json **ret, Error *err);
