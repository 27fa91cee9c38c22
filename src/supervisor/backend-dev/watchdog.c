#include "supervisor/backend-dev/watchdog.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define SAMPLE_USEC (10 * USEC_PER_MSEC)

static int compare_pids(const void *a, const void *b) {
    return strverscmp(*(char *const *) a, *(char *const *) b);
}

void processes_list(int proc_fd, Strv *ret_pids) {
    autodone(strv) Strv names = { 0 };

    (void) dir_list(proc_fd, &names);
    STRV_FOREACH (name, &names)
        if (parse_u64(name, &(uint64_t){ 0 }) >= 0)
            strv_add(ret_pids, name);
    if (ret_pids->count > 1)
        qsort(ret_pids->items, ret_pids->count, sizeof(char *), compare_pids);
}

char *process_file(int proc_fd, const char *pid, const char *file) {
    autofree char *path = xasprintf("%s/%s", pid, file);
    char *text;
    return file_read_value_at(proc_fd, path, &text) < 0 ? xstrdup("") : text;
}

static uint64_t value_of(const char *text, const char *label) {
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

/* The CPU time of a process and of the children that it has reaped, from fields 14 to 17 of its stat file.
 * Field 2 is the name, which may hold spaces, so counting starts at its closing parenthesis. */
static uint64_t cpu_usec_of(int proc_fd, const char *pid) {
    autofree char *stat = process_file(proc_fd, pid, "stat");
    const char *field = strrchr(stat, ')');
    uint64_t ticks = 0;

    for (unsigned number = 3; field && number <= 17 && (field = strchr(field + 1, ' ')); number++)
        ticks += number >= 14 ? strtoull(field, NULL, 10) : 0;
    return ticks * USEC_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK);
}

Sample watchdog_sample_some(int proc_fd, const Strv *pids, bool exact) {
    Sample sample = { 0 };

    STRV_FOREACH (pid, pids) {
        autofree char *status = process_file(proc_fd, pid, "status");
        autofree char *shares = exact ? process_file(proc_fd, pid, "smaps_rollup") : NULL;

        sample.tasks += value_of(status, "\nThreads:");
        sample.cpu_usec += cpu_usec_of(proc_fd, pid);
        if (shares && *shares)
            sample.memory_bytes += (value_of(shares, "\nPss_Anon:") + value_of(shares, "\nPss_Shmem:")) * KIB;
        else
            sample.memory_bytes += (value_of(status, "\nRssAnon:") + value_of(status, "\nRssShmem:")) * KIB;
    }
    return sample;
}

Sample watchdog_sample(int proc_fd, uint64_t exact_above_bytes) {
    autodone(strv) Strv pids = { 0 };

    processes_list(proc_fd, &pids);
    Sample sample = watchdog_sample_some(proc_fd, &pids, false);
    return sample.memory_bytes > exact_above_bytes ? watchdog_sample_some(proc_fd, &pids, true) : sample;
}

/* The pause is ten times as long as the sample took, so that watching takes a tenth of a core at most. */
uint64_t watchdog_pause_usec(uint64_t began_usec) {
    return max_u64(SAMPLE_USEC, 10 * (clock_usec(CLOCK_THREAD_CPUTIME_ID) - began_usec));
}

Sample sample_peak(Sample a, Sample b) {
    return (Sample){
        .tasks = max_u64(a.tasks, b.tasks),
        .memory_bytes = max_u64(a.memory_bytes, b.memory_bytes),
        .cpu_usec = max_u64(a.cpu_usec, b.cpu_usec),
    };
}
