/* A launcher is an entry point whose whole job is to start another program, such as env or timeout. Through
 * one, a request can carry a shell's text or an environment. A manifest with "launchers": false refuses them.
 *
 * This keeps such text out of requests, and is no boundary. An interpreter, make or find can still start a
 * shell, and it is the sandbox that contains them. */
#pragma once

#include "shared/policy/policy.h"

/* Whether the manifest refuses this member of a runtime's entryPoints as a launcher. */
bool launcher_is_refused(const Policy *policy, const Json *entry);

/* Refuses a dispatch that names a launcher, or that uses exec as one, unless the manifest allows launchers.
 * The policy must have admitted the dispatch's shape. */
int launchers_admit(const Policy *policy, const Dispatch *dispatch, Verdict *verdict);
