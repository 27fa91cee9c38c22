/* The development backend uses whichever controllers a delegated cgroup offers. Without them it limits tasks
 * with RLIMIT_NPROC, and memory with a watchdog. It never uses RLIMIT_AS, because runtimes reserve far more
 * address space than they use. */
#include "base/alloc.h"
#include "base/clock.h"
#include "supervisor/backend-dev/limiter.h"

static bool has_controller(const Limiter *l, Controller controller) {
    return l->cgroup && l->cgroup->controllers & controller;
}

/* A session gets no cgroup, because one that ran out of memory would lose its process 1 along with the step.
 */
int limiter_create(const Plan *plan, UNUSED const Workspace *workspace, Limiter **ret, Error *err) {
    Cgroup *cgroup = NULL;

    int r = plan->has_lanes ? 0 : cgroup_create("sandbox", &plan->limits, 0, 0, &cgroup, err);
    if (r < 0 && r != -ENOTSUP && r != -EACCES && r != -EROFS)
        return r;
    *ret = new0(Limiter);
    **ret = (Limiter){ plan->limits, cgroup };
    return 0;
}

int limiter_remove(Limiter *l) {
    return l->cgroup ? cgroup_remove(l->cgroup) : 0;
}

void limiter_free(Limiter *l) {
    if (!l)
        return;
    cgroup_free(l->cgroup);
    strv_done(&l->stopped);
    free(l);
}

Cgroup *limiter_cgroup(const Limiter *l) {
    return l->cgroup;
}

Cgroup *limiter_init_cgroup(const Limiter *l) {
    return l->cgroup;
}

uint64_t limiter_tasks_max(const Limiter *l) {
    return has_controller(l, CONTROLLER_PIDS) ? 0 : l->limits.pids_max;
}

uint64_t limiter_sample(Limiter *l, int proc_fd) {
    if (has_controller(l, CONTROLLER_PIDS) && has_controller(l, CONTROLLER_MEMORY))
        return UINT64_MAX;

    uint64_t began_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID);
    Sample sample = watchdog_sample(proc_fd, l->limits.memory_max_bytes);
    l->peak = sample_peak(l->peak, sample);
    if (!has_controller(l, CONTROLLER_MEMORY) && sample.memory_bytes > l->limits.memory_max_bytes)
        return 0;
    return watchdog_pause_usec(began_usec);
}

int limiter_read_back(const Limiter *l, ReadBack *back, Error *err) {
    back->limits.pids_max = count_of(l->limits.pids_max);
    back->enforcement.pids_max = "RLIMIT_NPROC";
    back->limits.memory_max_bytes = count_of(l->limits.memory_max_bytes);
    back->enforcement.memory_max_bytes = "watchdog";
    return l->cgroup ? cgroup_read_back(l->cgroup, back, err) : 0;
}

static uint64_t usec_of(struct timeval time) {
    return (uint64_t) time.tv_sec * USEC_PER_SEC + (uint64_t) time.tv_usec;
}

int limiter_read_usage(const Limiter *l, const struct rusage *reaped, Consumption *ret, Error *err) {
    bool was_sampled = l->peak.tasks > 0;

    /* No parent is credited with the time of a process that was killed along with its namespace, but the
     * samples saw it. */
    uint64_t cpu_usec = max_u64(usec_of(reaped->ru_utime) + usec_of(reaped->ru_stime),
                                max_u64(l->peak.cpu_usec, l->steps_cpu_usec));
    *ret = (Consumption){
        .usage.cpu_ms = count_of(cpu_usec / USEC_PER_MSEC),
        .usage.memory_peak_bytes = { was_sampled, l->peak.memory_bytes },
        .usage.pids_peak = { was_sampled, l->peak.tasks },
        .hit_pids = l->peak.tasks >= l->limits.pids_max,
    };
    return l->cgroup ? cgroup_read_usage(l->cgroup, ret, err) : 0;
}
