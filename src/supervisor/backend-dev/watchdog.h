/* Measures a sandbox that has no cgroup to do so, by adding up the processes in the sandbox's own /proc.
 * These are only samples, so a short spike can pass unseen. */
#pragma once

#include <stdint.h>

typedef struct Sample {
    uint64_t tasks;
    uint64_t memory_bytes; /* anonymous and shared memory, without mapped files */
    uint64_t cpu_usec;
} Sample;

/* Forked processes share pages. The quick count charges such a page to every process that maps it. If that
 * sum exceeds exact_above_bytes, a slower count follows that divides each page among its users. */
Sample watchdog_sample(int proc_fd, uint64_t exact_above_bytes);
