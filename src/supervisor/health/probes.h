/* Each tries one kernel primitive for real, in a child where trying leaves a mark on the process. */
#pragma once

#include "shared/seccomp/filter.h"
#include "supervisor/sandbox/cgroup.h"
#include "supervisor/sandbox/workspace.h"

/* As an unprivileged user, also when root asks. */
int probe_namespaces(Error *err);
/* What to do about a host that refuses them. */
const char *namespaces_cure(void);

int probe_seccomp(const Filter *filter, Error *err);
/* Returns the ABI version, or 0 where the kernel has no Landlock. */
int probe_landlock(Error *err);

int probe_controller(Controller controller, const Limits *limits, dev_t disk, Error *err);
int probe_cgroup_kill(const Limits *limits, Error *err);

/* Reads the limits of every slot back. */
int probe_quota(const Settings *settings, const WorkspaceCaps *caps, Error *err);
/* In a leased workspace: sees an allocation past a limit fail. */
int probe_quota_refuses(const Workspace *workspace, const WorkspaceCaps *caps, Error *err);
