/* A time limit for a wait on another process of this host, such as a sandbox that is starting.
 *
 * Such a limit is there to end the wait for a process that is stuck. But during a burst of connections a
 * sound process may get only a hundredth of a CPU, and a limit on the clock's time would fail it. So time
 * counts for less while many tasks compete for each CPU. */
#pragma once

#include <stdint.h>

/* With up to this many runnable tasks for each CPU, time counts in full. */
#define PATIENCE_TASKS_PER_CPU 4
/* However crowded the host is, a wait ends after this many times its limit. */
#define PATIENCE_STRETCH_MAX 10

typedef struct Patience {
    uint64_t left_usec;
    uint64_t counted_until_usec;
} Patience;

Patience patience_begin(uint64_t limit_usec);
/* Counts the time since the last call, at the host's present load, and returns how much is left. */
uint64_t patience_left(Patience *patience);

/* Returns what a stretch of time counts for, when this many tasks are runnable on this many CPUs. */
uint64_t patience_cost(uint64_t elapsed_usec, uint64_t runnable, uint64_t cpus);
