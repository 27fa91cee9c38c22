#include "supervisor/backend-dev/watchdog.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

/* Reads /proc/PID/FILE. Returns an empty string if the process has just ended. */
static char *read_of(int proc_fd, const char *pid, const char *file) {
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
    autofree char *stat = read_of(proc_fd, pid, "stat");
    const char *field = strrchr(stat, ')');
    uint64_t ticks = 0;

    for (unsigned number = 3; field && number <= 17 && (field = strchr(field + 1, ' ')); number++)
        ticks += number >= 14 ? strtoull(field, NULL, 10) : 0;
    return ticks * USEC_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK);
}

static Sample sample_all(int proc_fd, const Strv *names, bool exact) {
    Sample sample = { 0 };

    STRV_FOREACH (pid, names) {
        if (parse_u64(pid, &(uint64_t){ 0 }) < 0)
            continue;
        autofree char *status = read_of(proc_fd, pid, "status");
        autofree char *shares = exact ? read_of(proc_fd, pid, "smaps_rollup") : NULL;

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
    autodone(strv) Strv names = { 0 };

    (void) dir_list(proc_fd, &names);
    Sample sample = sample_all(proc_fd, &names, false);
    return sample.memory_bytes > exact_above_bytes ? sample_all(proc_fd, &names, true) : sample;
}
