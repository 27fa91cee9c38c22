/* Measures a sandbox that has no cgroup to do so, by adding up the processes in the sandbox's own /proc.
 * These are only samples, so a short spike can pass unseen. */
#pragma once

#include "base/strv.h"

typedef struct Sample {
    uint64_t tasks;
    uint64_t memory_bytes; /* anonymous and shared memory, without mapped files */
    uint64_t cpu_usec;
} Sample;

/* Forked processes share pages. The quick count charges such a page to every process that maps it. If that
 * sum exceeds exact_above_bytes, a slower count follows that divides each page among its users. */
Sample watchdog_sample(int proc_fd, uint64_t exact_above_bytes);
/* Adds up only these processes, by the quick count or the exact one. */
Sample watchdog_sample_some(int proc_fd, const Strv *pids, bool exact);
/* Returns how long to wait before the next sample. began_usec is this thread's CPU time before the last. */
uint64_t watchdog_pause_usec(uint64_t began_usec);

/* Returns the higher of each figure. */
Sample sample_peak(Sample a, Sample b);

/* Lists the pids in a /proc, from the lowest up. */
void processes_list(int proc_fd, Strv *ret_pids);
/* Reads /proc/PID/FILE. Returns an empty string if the process has just ended. */
char *process_file(int proc_fd, const char *pid, const char *file);
