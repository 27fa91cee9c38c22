#include "worker/metrics.h"

#include <inttypes.h>

#include "base/alloc.h"

#define PREFIX "humanwork_sandbox_"

static const uint64_t bounds_usec[HISTOGRAM_BUCKETS] = {
    1000,   2500,    5000,    10000,   25000,    50000,    100000,   250000,
    500000, 1000000, 2500000, 5000000, 10000000, 30000000, 60000000, 600000000,
};

void histogram_add(Histogram *h, uint64_t usec) {
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        h->buckets[i] += usec <= bounds_usec[i];
    h->count++;
    h->sum_usec += usec;
}

static void describe(const char *name, const char *type, const char *help, Buf *out) {
    buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

void metric_format(const char *name, const char *help, uint64_t value, Buf *out) {
    describe(name, endswith(name, "_total") ? "counter" : "gauge", help, out);
    buf_printf(out, PREFIX "%s %" PRIu64 "\n", name, value);
}

static double seconds(uint64_t usec) {
    return (double) usec / (double) USEC_PER_SEC;
}

/* op is the value of the `op` label, or NULL for a histogram without that label. */
static void histogram_format(const char *name, const char *op, const Histogram *h, Buf *out) {
    autofree char *first = op ? xasprintf("op=\"%s\",", op) : xstrdup("");
    autofree char *only = op ? xasprintf("{op=\"%s\"}", op) : xstrdup("");

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        buf_printf(out, PREFIX "%s_bucket{%sle=\"%g\"} %" PRIu64 "\n", name, first, seconds(bounds_usec[i]),
                   h->buckets[i]);
    buf_printf(out, PREFIX "%s_bucket{%sle=\"+Inf\"} %" PRIu64 "\n", name, first, h->count);
    buf_printf(out, PREFIX "%s_sum%s %.6f\n", name, only, seconds(h->sum_usec));
    buf_printf(out, PREFIX "%s_count%s %" PRIu64 "\n", name, only, h->count);
}

void metrics_format(const Metrics *m, Buf *out) {
    static const char *const start_names[START_COUNT] = { "standby", "rebuild", "cold" };

    describe("operations_total", "counter", "Results, by status and reason.", out);
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        buf_printf(out, PREFIX "operations_total{status=\"%s\",reason=\"%s\"} %" PRIu64 "\n",
                   status_name(reason_status(reason)), reason ? reason_name(reason) : "none",
                   m->results[reason]);

    describe("http_responses_total", "counter", "Answers, by HTTP status.", out);
    for (unsigned code = 0; code < HTTP_STATUS_END; code++)
        if (m->answers[code] > 0 || code == 200 || code == 429 || code == 503)
            buf_printf(out, PREFIX "http_responses_total{code=\"%u\"} %" PRIu64 "\n", code, m->answers[code]);

    describe("starts_total", "counter", "Operations, by what they started on.", out);
    for (Start start = 0; start < START_COUNT; start++)
        buf_printf(out, PREFIX "starts_total{on=\"%s\"} %" PRIu64 "\n", start_names[start], m->starts[start]);

    metric_format("evidence_rejections_total", "Results whose evidence failed the check.",
                  m->evidence_rejections, out);

    describe("operation_duration_seconds", "histogram", "From leaving the queue to the checked result.", out);
    for (OperationKind op = 0; op < OP_COUNT; op++)
        if (!kinds[op].is_step_only)
            histogram_format("operation_duration_seconds", kinds[op].name, &m->durations[op], out);

    describe("step_duration_seconds", "histogram", "From a step's request to its checked result.", out);
    histogram_format("step_duration_seconds", NULL, &m->step_durations, out);

    describe("queue_wait_seconds", "histogram", "Time that operations spent in the queue.", out);
    histogram_format("queue_wait_seconds", NULL, &m->queue_wait, out);
}
