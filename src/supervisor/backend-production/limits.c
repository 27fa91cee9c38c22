/* The production backend limits a sandbox with a cgroup that has all four controllers, or else refuses to run
 * it. */
#include "base/alloc.h"
#include "supervisor/sandbox/backend.h"

struct Limiter {
    Cgroup *cgroup;
};

int limiter_create(const Limits *limits, const Workspace *workspace, Limiter **ret, Error *err) {
    Cgroup *cgroup;
    dev_t disk;

    int r = disk_of(workspace->slot_fd, &disk, err);
    if (r >= 0)
        r = cgroup_create("sandbox", limits, disk, CONTROLLERS_ALL, &cgroup, err);
    if (r < 0)
        return r;
    *ret = new0(Limiter);
    (*ret)->cgroup = cgroup;
    return 0;
}

void limiter_free(Limiter *limiter) {
    if (limiter)
        cgroup_free(limiter->cgroup);
    free(limiter);
}

Cgroup *limiter_cgroup(const Limiter *limiter) {
    return limiter->cgroup;
}

uint64_t limiter_tasks_max(UNUSED const Limiter *limiter) {
    return 0;
}

/* The kernel enforces every limit, so there is nothing to sample. */
uint64_t limiter_sample(UNUSED Limiter *limiter, UNUSED int proc_fd) {
    return UINT64_MAX;
}

int limiter_read_back(const Limiter *limiter, ReadBack *back, Error *err) {
    return cgroup_read_back(limiter->cgroup, back, err);
}

int limiter_read_usage(const Limiter *limiter, UNUSED const struct rusage *reaped, Consumption *ret,
                       Error *err) {
    return cgroup_read_usage(limiter->cgroup, ret, err);
}
