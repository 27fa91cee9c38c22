/* Starts bwrap. Between the clone and the exec, the child (the launcher) sets the stage: a user and a mount
 * namespace of its own, where it can mount the workspace noexec and /dev/shm with an inode limit, neither of
 * which bwrap can do. It reports MESSAGE_STAGED or MESSAGE_FAILED on the gate. */
#pragma once

#include "plan/blueprint.h"
#include "supervisor/workspace.h"

typedef struct Launch {
    const Blueprint *blueprint;
    const Workspace *workspace;
    unsigned slot;
    int cgroup_fd;                     /* or -1 */
    int gate_fd, stdout_fd, stderr_fd; /* the sandbox's ends */
} Launch;

int launch_sandbox(const Launch *launch, pid_t *ret_pid, Error *err);

/* What `bwrap --version` says after the name. */
int bwrap_version(const Blueprint *blueprint, int cache_fd, char **ret, Error *err);

/* Makes the calling process, which must have one thread, the owner of a new user namespace. */
int enter_user_namespace(Error *err);
