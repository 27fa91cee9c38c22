#include "base/patience.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"

/* A time shorter than this counts in full, which spares most waits from reading the load. */
#define BRIEF_USEC (10 * USEC_PER_MSEC)

/* /proc/loadavg has "RUNNABLE/ALL" as its fourth field. Returns 0 if it cannot be read. */
static uint64_t runnable_tasks(void) {
    autofree char *text = NULL;

    const char *slash = file_read_value_at(AT_FDCWD, "/proc/loadavg", &text) < 0 ? NULL : strchr(text, '/');
    const char *field = slash ? memrchr(text, ' ', (size_t) (slash - text)) : NULL;
    return field ? strtoull(field, NULL, 10) : 0;
}

uint64_t patience_cost(uint64_t elapsed_usec, uint64_t runnable, uint64_t cpus) {
    uint64_t room = PATIENCE_TASKS_PER_CPU * cpus;

    if (runnable <= room)
        return elapsed_usec;
    return elapsed_usec * room / min_u64(runnable, PATIENCE_STRETCH_MAX * room);
}

Patience patience_begin(uint64_t limit_usec) {
    return (Patience){ limit_usec, now_usec() };
}

uint64_t patience_left(Patience *p) {
    uint64_t now = now_usec(), cost = now - p->counted_until_usec;

    if (cost >= BRIEF_USEC)
        cost = patience_cost(cost, runnable_tasks(), (uint64_t) sysconf(_SC_NPROCESSORS_ONLN));
    p->counted_until_usec = now;
    p->left_usec -= min_u64(cost, p->left_usec);
    return p->left_usec;
}
