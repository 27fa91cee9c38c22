/* Starts bwrap. Between the clone and the exec, the child (the launcher) enters the stage and lowers its
 * limits. It reports MESSAGE_MOUNTED or MESSAGE_FAILED on the gate. */
#pragma once

#include "shared/plan/blueprint.h"
#include "supervisor/sandbox/workspace.h"

typedef struct Launch {
    const Blueprint *blueprint;
    const Workspace *workspace;
    unsigned slot;
    int cgroup_fd;                         /* or -1 */
    int lifeline_fd, stdout_fd, stderr_fd; /* the sandbox's ends */
} Launch;

int launch_sandbox(const Launch *launch, pid_t *ret_pid, Error *err);

/* What `bwrap --version` says after the name. */
int bwrap_version(const Blueprint *blueprint, int cache_fd, char **ret, Error *err);
