/* The part of the supervisor that depends on what the host offers: who it runs as, how it limits a sandbox,
 * and where the workspace lies. Each executable links exactly one implementation. */
#pragma once

#include <sys/resource.h>

#include "base/fd-passing.h"
#include "supervisor/sandbox/cgroup.h"
#include "supervisor/sandbox/workspace.h"

extern const char backend_name[];

/* First of all: takes on, or checks, the identity that the rest runs under. */
int backend_enter(const Settings *settings, Error *err);
int backend_trust_bwrap(const Settings *settings, const Hash *hash, Error *err);

/* Limits. */

typedef struct Limiter Limiter;

int limiter_create(const Limits *limits, const Workspace *workspace, Limiter **ret, Error *err);
/* NULL is fine. */
void limiter_free(Limiter *limiter);
/* The sandbox's cgroup, or NULL. */
Cgroup *limiter_cgroup(const Limiter *limiter);
/* For MESSAGE_GO. */
uint64_t limiter_tasks_max(const Limiter *limiter);
/* Called while the program runs, with the sandbox's /proc. Returns how soon to call again, or 0 if the
 * sandbox has gone over its memory limit and must be killed. */
uint64_t limiter_sample(Limiter *limiter, int proc_fd);
/* Sets pidsMax, memoryMaxBytes, cpuMax and ioMax in limits, and the mechanism of each in enforcement. */
int limiter_read_back(const Limiter *limiter, Json *limits, Json *enforcement, Error *err);
/* After the last process has gone. reaped is what wait4() said of bwrap. */
int limiter_read_usage(const Limiter *limiter, const struct rusage *reaped, Usage *ret, Error *err);

/* Storage. */

extern const char storage_mechanism[];

/* In the supervisor, before the launch. Opens what exists of the workspace by then. Whatever it has opened is
 * torn down, even if it fails. */
int storage_acquire(const Settings *settings, unsigned slot, const WorkspaceCaps *caps, Workspace *ret,
                    Error *err);
/* In the launcher, which has a user namespace but still the supervisor's mounts. Leaves it with mounts of its
 * own and the areas below ANTEROOM_DIR. Any area that it makes, it adds to made, in the order of Area. */
int storage_mount(const Workspace *workspace, const WorkspaceCaps *caps, PassedFds *made, Error *err);
/* Once the areas are empty: waits until their space is free again. */
int storage_release(const Workspace *workspace, Error *err);

/* After the reply: expires old runs, where no reclaim unit does. */
void storage_tidy(const Settings *settings, const StoreRules *rules);

/* Replaces, in a result's cleanup, each step that did not exist with null. limiter may be NULL. */
void backend_qualify_cleanup(const Limiter *limiter, Json *cleanup);
