/* Adds up a sandbox's processes from its own /proc. It only samples, so a short spike can pass unseen. */
#pragma once

#include <stdint.h>

typedef struct Sample {
    uint64_t tasks;
    uint64_t memory_bytes; /* anonymous and shared; not the files that are mapped */
    uint64_t cpu_usec;
} Sample;

/* Forked processes share pages. Those count once for each until the sum passes exact_above_bytes; only then
 * is the costly proportional count made. */
Sample watchdog_sample(int proc_fd, uint64_t exact_above_bytes);
