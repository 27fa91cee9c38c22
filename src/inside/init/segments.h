/* Caps a session's System V shared memory. A segment outlives the step that made it, and counts as the
 * session's memory, so a step could otherwise leave no memory for those that follow.
 *
 * The kernel has such a cap, but before Linux 6.9 only the host's root can set it. So a session's filter
 * sends each shmget() to sandbox-init. Processes that ask at the same instant can pass the cap together. They
 * harm only their own session, whose memory limit still holds. */
#pragma once

#include "base/macro.h"

/* Takes the arguments of a shmget(). Returns whether all segments would then still fit in max_bytes. */
bool segment_fits(int key, uint64_t bytes, int flags, uint64_t max_bytes);
