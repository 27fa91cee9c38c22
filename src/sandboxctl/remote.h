/* --url: what a worker can be asked. */
#pragma once

#include "sandboxctl/target.h"

/* target_call(), for a worker. */
int remote_call(const Invocation *inv, const Call *call, Json **ret_reply, Error *err);
int remote_cancel(const Invocation *inv, const char *id, char **ret_state, Error *err);
/* An operation's state, with its record if it has finished. -ENOENT if the host does not know it. */
int remote_inspect(const Invocation *inv, const char *id, Json **ret, Error *err);
