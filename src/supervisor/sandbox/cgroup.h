/* The cgroup of one sandbox or one proxy: its limits, its counters, and how it is ended. */
#pragma once

#include <sys/types.h>

#include "shared/policy/policy.h"
#include "supervisor/sandbox/delegation.h"
#include "supervisor/sandbox/evidence.h"

/* The files that a session reads at each step. They stay open, since opening one costs more than reading it.
 */
typedef enum CounterFile {
    COUNTERS_CPU,
    COUNTERS_PIDS,
    COUNTERS_MEMORY,
    COUNTERS_IO,
    COUNTERS_TASKS,
    COUNTER_FILES,
} CounterFile;

typedef struct Cgroup {
    int parent_fd, fd;
    char *name;
    unsigned controllers; /* the Controller bits that are in use */
    dev_t disk;
    int counter_fds[COUNTER_FILES]; /* -1 until first read */
} Cgroup;

/* Uses every controller that was delegated to us, and fails as delegation_open() does if a required one was
 * not. If disk is 0, I/O is not limited. */
int cgroup_create(const char *name, const Limits *limits, dev_t disk, unsigned required, Cgroup **ret,
                  Error *err);
/* Readies a session's cgroup to hold lanes in place of processes. */
int cgroup_make_room_for_lanes(const Cgroup *session, Error *err);
/* A lane has no limits of its own. When its session runs out of memory, the kernel kills one whole lane. */
int cgroup_create_lane(const Cgroup *session, unsigned number, Cgroup **ret, Error *err);
/* Also removes the cgroup, if it is still there and empty. Accepts NULL. */
void cgroup_free(Cgroup *cgroup);
DEFINE_AUTOPTR(Cgroup, cgroup, cgroup_free)

/* Each fills in what the controllers in use can tell, and leaves the other members alone. */
int cgroup_read_back(const Cgroup *cgroup, ReadBack *back, Error *err);
int cgroup_read_usage(Cgroup *cgroup, Consumption *used, Error *err);

/* These only ever grow, and include what happened in the cgroups below. */
typedef struct CgroupCounters {
    uint64_t cpu_usec, throttled_periods;
    uint64_t refused_forks;
    uint64_t ooms, oom_kills;
    uint64_t read_bytes, written_bytes;
} CgroupCounters;

/* Reads the counters of the wanted controllers, and sets the rest to 0. Every cgroup counts CPU time. */
int cgroup_read_counters(Cgroup *cgroup, unsigned wanted, CgroupCounters *ret, Error *err);
/* A task counts until it has been reaped. */
int cgroup_count_tasks(Cgroup *cgroup);
/* An older kernel has no such file, and the peak is then unknown. */
Count cgroup_read_peak(const Cgroup *cgroup, const char *file);

int cgroup_is_frozen(const Cgroup *cgroup);
int cgroup_kill(const Cgroup *cgroup);
/* While its I/O waits in the throttle, a process cannot die and a file cannot be deleted. This ends that
 * wait. */
int cgroup_lift_io_limit(const Cgroup *cgroup);
/* Returns -ETIMEDOUT if a process is still there at the deadline. */
int cgroup_await_empty(const Cgroup *cgroup, uint64_t deadline_usec);
int cgroup_remove(Cgroup *cgroup);

/* Finds the whole disk that a directory lies on. io.max does not accept a partition. */
int disk_of(int dir_fd, dev_t *ret, Error *err);
