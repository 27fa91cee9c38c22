/* The cgroups of one sandbox. An operation has one, which holds all of its processes. A session has these:
 *
 *   init-<pid>         bwrap and sandbox-init, with a few tasks and a little memory of their own
 *   sandbox-<pid>      the session's limits
 *   sandbox-<pid>/<N>  lane N
 *
 * So no step can starve process 1, nor make the kernel choose it when memory runs out. Lanes are used again,
 * because the page cache pins a cgroup long after it has been removed. */
#pragma once

#include "supervisor/sandbox/lanes.h"

typedef struct LaneCgroup {
    Cgroup *cgroup; /* NULL until the lane is first used */
    int entry_fd;
    int peak_fd; /* memory.peak, or -1 where the kernel cannot reset it */
    bool is_first_use;
    CgroupCounters before, session_before;
} LaneCgroup;

struct Limiter {
    Cgroup *cgroup;
    Cgroup *init_cgroup; /* only in a session */
    LaneCgroup lanes[LANES_MAX];
};
