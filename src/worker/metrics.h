/* The worker's counters, and their text for Prometheus. No label holds text that a caller chose. */
#pragma once

#include "shared/protocol/dispatch.h"
#include "worker/standby.h"

#define HISTOGRAM_BUCKETS 16
#define HTTP_STATUS_END 600

typedef struct Histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count, sum_usec;
} Histogram;

typedef struct Metrics {
    uint64_t results[REASON_COUNT];
    uint64_t answers[HTTP_STATUS_END];
    uint64_t starts[START_COUNT];
    uint64_t evidence_rejections;
    Histogram durations[OP_COUNT];
    Histogram step_durations;
    Histogram queue_wait;
} Metrics;

void histogram_add(Histogram *histogram, uint64_t usec);

void metrics_format(const Metrics *metrics, Buf *out);
/* Appends one series without labels. The name gets the common prefix. The series is a counter if its name
 * ends with _total, and otherwise a gauge. */
void metric_format(const char *name, const char *help, uint64_t value, Buf *out);
