/* One sandbox, from its lease to its last file. Preparing it needs only a blueprint, so a standby can do that
 * before its request is known. Whatever went wrong, and when, it ends through sandbox_reap() and
 * sandbox_tear_down(), which undo as much as was done. */
#pragma once

#include "shared/plan/blueprint.h"
#include "supervisor/sandbox/backend.h"
#include "supervisor/sandbox/networking.h"

/* Each is what was seen afterwards. One that was never needed is true, but for cgroup_killed. */
typedef struct Cleanup {
    bool process_tree_reaped, cgroup_killed, cgroup_removed, workspace_torn_down, quota_released;
} Cleanup;

typedef struct Sandbox {
    Blueprint *blueprint;
    char *bwrap_version;
    unsigned slot;
    Workspace workspace;
    Limiter *limiter;
    Networking *networking;

    pid_t bwrap_pid, init_pid;
    int bwrap_pidfd, init_pidfd;
    int lifeline_fd, stdout_fd, stderr_fd, proc_fd;

    /* From sandbox-init. */
    bool is_ready, has_exited;
    int landlock_abi;
    Message last_report; /* the refusals, and once it has exited the wait status */
    Error complaint;     /* if it, or the launcher, gave up */

    /* From the kernel, by sandbox_reap(). */
    Json *limits, *enforcement;
    bool has_usage;
    Usage usage;
    Cleanup cleanup;
} Sandbox;

/* Checks the request against the policy and the host, and takes no resource yet. */
int sandbox_design(Supervisor *s, const Shape *shape, Sandbox **ret, Verdict *verdict);
/* Leases a slot and launches, as far as the gate. */
int sandbox_prepare(Sandbox *box, Supervisor *s, Verdict *verdict);
/* Whether a prepared sandbox still waits at the gate, and is what this shape would get now. */
bool sandbox_serves(const Sandbox *box, const Supervisor *s, const Shape *shape);

/* Takes one message from the gate, without waiting. Returns 1, -EAGAIN, or 0 once sandbox-init is gone. */
int sandbox_receive(Sandbox *box);

/* Reads the limits back, kills what still runs, waits until nothing does, and reads the usage. */
int sandbox_reap(Sandbox *box, Error *err);
/* Deletes the workspace and the cgroup. */
int sandbox_tear_down(Sandbox *box, Error *err);
/* Whether the slot may be used again. box may be NULL. */
bool sandbox_left_nothing(const Sandbox *box);
void sandbox_free(Sandbox *box);
DEFINE_AUTOPTR(Sandbox, sandbox, sandbox_free)

/* Ends one that never started, gives its leases back and frees it. */
void sandbox_discard(Sandbox **box, Supervisor *s);
