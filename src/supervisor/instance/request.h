/* Reads requests off the connection, within their limits of size and time. */
#pragma once

#include "supervisor/instance/supervisor.h"

/* Returns 1 once a request has begun to arrive, or the client has finished sending. Returns 0 at the
 * deadline, or when this standby is revoked. */
int request_await(Supervisor *s, uint64_t deadline_usec, Verdict *verdict);

/* Reads what has arrived, and returns whether that includes any part of a request. */
bool request_has_begun(Supervisor *s);

/* Reads one object to its end. Text after it is left for the next call. */
int request_read(Supervisor *s, Json **ret, Hash *ret_hash, Verdict *verdict);

/* Is called after the last object, and refuses any text that has followed it. */
int request_end(Supervisor *s, Verdict *verdict);
