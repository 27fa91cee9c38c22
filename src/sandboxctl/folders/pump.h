/* A pump packs or unpacks an archive in a thread of its own. The archive passes through a pipe, whose other
 * end the main thread uploads from or downloads into, as it would with a file. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

/* What the main thread can see of the work while it goes on. */
typedef struct Gauge {
    _Atomic uint64_t done_bytes; /* This counts the content of files, and not the archive's headers. */
    uint64_t total_bytes;        /* 0 if it is not known */
    atomic_bool has_failed;      /* This is set before the pump closes its end of the pipe. */
} Gauge;

typedef int (*PumpWork)(void *context, int pipe_fd, Gauge *gauge, Error *err);

typedef enum PumpDirection {
    PUMP_WRITES,
    PUMP_READS,
} PumpDirection;

typedef struct Pump {
    PumpWork work;
    void *context;
    Gauge gauge;

    /* pump_start() fills in the rest. */
    int fd; /* the main thread's end of the pipe */
    int work_fd;
    pthread_t thread;
    int outcome;
    Error failure;
} Pump;

/* If this succeeds, pump_finish() must follow. */
int pump_start(Pump *pump, PumpDirection direction, Error *err);
/* Closes the main thread's end, which ends any work that is left, and returns the work's outcome. */
int pump_finish(Pump *pump, Error *err);
