/* The development backend's limits: whichever controllers a delegated cgroup offers, and for the rest
 * RLIMIT_NPROC and a watchdog. Never RLIMIT_AS, since runtimes reserve far more than they use. */
#include "base/alloc.h"
#include "base/clock.h"
#include "supervisor/backend-dev/watchdog.h"
#include "supervisor/sandbox/backend.h"

#define SAMPLE_USEC (10 * USEC_PER_MSEC)

struct Limiter {
    Limits limits;
    Cgroup *cgroup;
    Sample peak;
};

static bool has_controller(const Limiter *l, Controller controller) {
    return l->cgroup && l->cgroup->controllers & controller;
}

int limiter_create(const Limits *limits, UNUSED const Workspace *workspace, Limiter **ret, Error *err) {
    Cgroup *cgroup = NULL;

    int r = cgroup_create("sandbox", limits, 0, 0, &cgroup, err);
    if (r < 0 && r != -ENOTSUP && r != -EACCES && r != -EROFS)
        return r;
    *ret = new0(Limiter);
    **ret = (Limiter){ *limits, cgroup };
    return 0;
}

void limiter_free(Limiter *l) {
    if (l)
        cgroup_free(l->cgroup);
    free(l);
}

Cgroup *limiter_cgroup(const Limiter *l) {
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
    l->peak = (Sample){
        .tasks = max_u64(l->peak.tasks, sample.tasks),
        .memory_bytes = max_u64(l->peak.memory_bytes, sample.memory_bytes),
        .cpu_usec = max_u64(l->peak.cpu_usec, sample.cpu_usec),
    };
    if (!has_controller(l, CONTROLLER_MEMORY) && sample.memory_bytes > l->limits.memory_max_bytes)
        return 0;
    /* Watching takes a tenth of a core at most. */
    return max_u64(SAMPLE_USEC, 10 * (clock_usec(CLOCK_THREAD_CPUTIME_ID) - began_usec));
}

int limiter_read_back(const Limiter *l, Json *limits, Json *enforcement, Error *err) {
    json_set_u64(limits, "pidsMax", l->limits.pids_max);
    json_set_string(enforcement, "pidsMax", "RLIMIT_NPROC");
    json_set_u64(limits, "memoryMaxBytes", l->limits.memory_max_bytes);
    json_set_string(enforcement, "memoryMaxBytes", "watchdog");
    json_set_null(limits, "cpuMax");
    json_set_null(limits, "ioMax");
    return l->cgroup ? cgroup_read_back(l->cgroup, limits, enforcement, err) : 0;
}

static uint64_t usec_of(struct timeval time) {
    return (uint64_t) time.tv_sec * USEC_PER_SEC + (uint64_t) time.tv_usec;
}

int limiter_read_usage(const Limiter *l, const struct rusage *reaped, Usage *ret, Error *err) {
    bool was_sampled = l->peak.tasks > 0;

    /* The time of a process that was killed with its namespace reaches no parent, but the samples saw it. */
    *ret = (Usage){
        .cpu_usec = max_u64(usec_of(reaped->ru_utime) + usec_of(reaped->ru_stime), l->peak.cpu_usec),
        .memory_peak_bytes = was_sampled ? l->peak.memory_bytes : NOT_MEASURED,
        .pids_peak = was_sampled ? l->peak.tasks : NOT_MEASURED,
        .io_read_bytes = NOT_MEASURED,
        .io_write_bytes = NOT_MEASURED,
        .hit_pids = l->peak.tasks >= l->limits.pids_max,
    };
    return l->cgroup ? cgroup_read_usage(l->cgroup, ret, err) : 0;
}
