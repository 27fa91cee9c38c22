/* The production backend limits a sandbox with a cgroup that has all four controllers, or else refuses to run
 * it. */
#include "base/alloc.h"
#include "supervisor/backend-production/limiter.h"

/* Each lane's shell starts in the cgroup of process 1. The memory is mostly that of the sandbox's root. */
#define INIT_PIDS_MAX (LANES_MAX + 4)
#define INIT_MEMORY_BYTES (64 * MIB)

DEFINE_AUTOPTR(Limiter, limiter, limiter_free)

static int prepare_for_steps(Limiter *limiter, const Limits *limits, Error *err) {
    const Limits own = { INIT_PIDS_MAX, INIT_MEMORY_BYTES, limits->cpu_percent };

    int r = cgroup_make_room_for_lanes(limiter->cgroup, err);
    return r < 0 ? r : cgroup_create("init", &own, 0, CONTROLLERS_ALL, &limiter->init_cgroup, err);
}

int limiter_create(const Plan *plan, const Workspace *workspace, Limiter **ret, Error *err) {
    autoptr(limiter) Limiter *limiter = new0(Limiter);
    dev_t disk;

    int r = disk_of(workspace->slot_fd, &disk, err);
    if (r >= 0)
        r = cgroup_create("sandbox", &plan->limits, disk, CONTROLLERS_ALL, &limiter->cgroup, err);
    if (r >= 0 && plan->has_lanes)
        r = prepare_for_steps(limiter, &plan->limits, err);
    if (r >= 0)
        *ret = move_ptr(&limiter);
    return r;
}

int limiter_remove(Limiter *limiter) {
    int r = limiter->init_cgroup ? cgroup_remove(limiter->init_cgroup) : 0;

    for (size_t i = 0; i < LANES_MAX && r >= 0; i++)
        if (limiter->lanes[i].cgroup)
            r = cgroup_remove(limiter->lanes[i].cgroup);
    return r < 0 ? r : cgroup_remove(limiter->cgroup);
}

void limiter_free(Limiter *limiter) {
    if (!limiter)
        return;
    for (LaneCgroup *lane = limiter->lanes; lane < limiter->lanes + LANES_MAX; lane++)
        if (lane->cgroup) {
            close_fd(&lane->entry_fd);
            close_fd(&lane->peak_fd);
            cgroup_free(lane->cgroup);
        }
    cgroup_free(limiter->init_cgroup);
    cgroup_free(limiter->cgroup);
    free(limiter);
}

Cgroup *limiter_cgroup(const Limiter *limiter) {
    return limiter->cgroup;
}

Cgroup *limiter_init_cgroup(const Limiter *limiter) {
    return limiter->init_cgroup ?: limiter->cgroup;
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
