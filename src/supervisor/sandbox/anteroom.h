/* The anteroom: a user and a mount namespace that the launcher takes before it becomes bwrap. There it can
 * mount the workspace noexec and /dev/shm with an inode limit, neither of which bwrap can do. */
#pragma once

#include "base/fd-passing.h"
#include "shared/plan/blueprint.h"
#include "supervisor/sandbox/workspace.h"

/* Leaves the caller in the anteroom's root, with the plan's folders below ANTEROOM_DIR. made is
 * storage_mount()'s.
 */
int anteroom_enter(const Blueprint *blueprint, const Workspace *workspace, PassedFds *made, Error *err);

/* Makes the calling process, which must have one thread, the owner of a new user namespace. */
int enter_user_namespace(Error *err);
