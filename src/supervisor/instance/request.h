/* Reads requests off the connection, within their limits of size and time. */
#pragma once

#include "supervisor/instance/supervisor.h"

#define REQUEST_MAX_SEC 10

/* Returns 1 once a request has begun to arrive, or the client has finished sending. Returns 0 at the
 * deadline, or when this standby is revoked. */
int request_await(Supervisor *s, uint64_t deadline_usec, Verdict *verdict);

/* Reads what has arrived, and returns whether that includes any part of a request. */
bool request_has_begun(Supervisor *s);

/* Reads one object to its end. Text after it is left for the next call. */
int request_read(Supervisor *s, Json **ret, Hash *ret_hash, Verdict *verdict);

/* Is called after the last object, and refuses any text that has followed it. */
int request_end(Connection *c, Verdict *verdict);

/* Refuses a request that has not come whole within REQUEST_MAX_SEC. */
int request_reject_incomplete(const Connection *c, Verdict *verdict);
/* Parses the object that the connection's frame has found, or that can no longer be completed. */
int request_take(Connection *c, Json **ret, Hash *ret_hash, Verdict *verdict);
/* Takes the descriptor that came with the content control. */
int request_take_pipe(Connection *c, int *ret_fd, Verdict *verdict);
/* Refuses that descriptor unless it is a pipe, and open for this access: O_RDONLY or O_WRONLY. */
int request_check_pipe(int fd, int access, Verdict *verdict);
