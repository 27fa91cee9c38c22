/* The cgroup of one sandbox or proxy: its limits, its counters and its end. */
#pragma once

#include <sys/types.h>

#include "shared/policy/policy.h"
#include "supervisor/sandbox/delegation.h"

#define NOT_MEASURED UINT64_MAX

typedef struct Usage {
    uint64_t cpu_usec, memory_peak_bytes, pids_peak, io_read_bytes, io_write_bytes; /* or NOT_MEASURED */
    bool hit_pids, hit_memory, was_throttled;
} Usage;

typedef struct Cgroup {
    int parent_fd, fd;
    char *name;
    unsigned controllers;
    dev_t disk;
} Cgroup;

/* Fails as delegation_open() does, and uses each controller that is there. With a disk of 0, I/O is not
 * limited. */
int cgroup_create(const char *name, const Limits *limits, dev_t disk, unsigned required, Cgroup **ret,
                  Error *err);
/* Removes it, if it is empty and still there. NULL is fine. */
void cgroup_free(Cgroup *cgroup);
DEFINE_AUTOPTR(Cgroup, cgroup, cgroup_free)

/* Sets, for each controller in use, its field of limits, and its mechanism in enforcement. */
int cgroup_read_back(const Cgroup *cgroup, Json *limits, Json *enforcement, Error *err);
/* Sets what the controllers in use have measured. */
int cgroup_read_usage(const Cgroup *cgroup, Usage *usage, Error *err);

int cgroup_kill(const Cgroup *cgroup);
/* A process cannot die, nor a file be deleted, while its I/O waits in the throttle. */
int cgroup_lift_io_limit(const Cgroup *cgroup);
/* -ETIMEDOUT if a process is still there at the deadline. */
int cgroup_await_empty(const Cgroup *cgroup, uint64_t deadline_usec);
int cgroup_remove(Cgroup *cgroup);

/* The whole disk that a directory lies on, since io.max takes no partition. */
int disk_of(int dir_fd, dev_t *ret, Error *err);
