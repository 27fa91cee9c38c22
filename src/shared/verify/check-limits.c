/* That the limits which were read back from the kernel are those that the policy grants. */

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shared/policy/runtime.h"
#include "shared/verify/checks.h"

/* The kernel rounds a memory limit down to a page, and a quota to a block. Neither is larger than this. */
#define ROUNDING_BYTES (64 * KIB)

static bool agrees(uint64_t found, uint64_t granted, uint64_t rounding) {
    return found <= granted && granted - found <= rounding;
}

static void expect_number(const Check *c, const char *field, uint64_t granted, uint64_t rounding) {
    uint64_t found;

    if (json_to_u64(field_of(c, field), &found) >= 0 && !agrees(found, granted, rounding))
        finding_add(c->findings, field, "is %" PRIu64 ", where the policy grants %" PRIu64, found, granted);
}

static void expect_in_range(const Check *c, const char *field, Range range, uint64_t asked) {
    if (c->expected->dispatch)
        expect_number(c, field, range_clamp(range, asked), 0);
    else
        expect_number(c, field, range.max, range.max);
}

/* Without a policy the maximum is not known, but it can only lower what was asked for. */
static void expect_no_more_than_asked(const Check *c, const char *field, uint64_t asked) {
    uint64_t found = json_u64_or(field_of(c, field), 0);

    if (found > asked)
        finding_add(c->findings, field, "is %" PRIu64 ", where the dispatch asked for %" PRIu64, found,
                    asked);
}

/* The quota of a "QUOTA PERIOD" in hundredths of a core, or 0 for anything else, "max" included. */
static uint64_t cpu_percent(const char *text) {
    autofree char *quota_text = xstrdup(text);
    char *space = strchr(quota_text, ' ');
    uint64_t quota, period;

    if (!space)
        return 0;
    *space = '\0';
    if (parse_u64(quota_text, &quota) < 0 || parse_u64(space + 1, &period) < 0 || period != CPU_PERIOD_USEC ||
        quota % (CPU_PERIOD_USEC / 100) != 0)
        return 0;
    return quota / (CPU_PERIOD_USEC / 100);
}

/* The rate that all devices have for reading and for writing, or 0 if they differ or one has none. */
static uint64_t io_rate(const Json *devices, const char *read_key, const char *write_key) {
    uint64_t rate = devices->count > 0 ? json_u64_or(json_get(devices->items[0], read_key), 0) : 0;

    JSON_FOREACH (device, devices)
        if (json_u64_or(json_get(device, read_key), 0) != rate ||
            json_u64_or(json_get(device, write_key), 0) != rate ||
            json_u64_or(json_get(device, "major"), NOT_GIVEN) == NOT_GIVEN ||
            json_u64_or(json_get(device, "minor"), NOT_GIVEN) == NOT_GIVEN || device->count != 6)
            return 0;
    return rate;
}

/* With 0 for a limit that the result does not state. */
static Limits stated_limits(const Check *c) {
    const Json *devices = field_of(c, "limits.ioMax");
    Limits stated = {
        .pids_max = json_u64_or(field_of(c, "limits.pidsMax"), 0),
        .memory_max_bytes = json_u64_or(field_of(c, "limits.memoryMaxBytes"), 0),
    };

    if (string_of(c, "limits.cpuMax")) {
        stated.cpu_percent = cpu_percent(string_of(c, "limits.cpuMax"));
        if (stated.cpu_percent == 0)
            finding_add(c->findings, "limits.cpuMax", "is not a quota in a period of %d", CPU_PERIOD_USEC);
    }
    if (json_is(devices, JSON_ARRAY)) {
        stated.io_bytes_per_second = io_rate(devices, "rbps", "wbps");
        stated.io_operations_per_second = io_rate(devices, "riops", "wiops");
        if (stated.io_bytes_per_second == 0 || stated.io_operations_per_second == 0)
            finding_add(c->findings, "limits.ioMax", "does not limit reading and writing on each device");
    }
    return stated;
}

typedef struct LimitField {
    const char *name, *unit;
    size_t offset;
    uint64_t rounding;
} LimitField;

static const LimitField granted_fields[] = {
    { "limits.pidsMax", "", offsetof(Limits, pids_max) },
    { "limits.memoryMaxBytes", "", offsetof(Limits, memory_max_bytes), ROUNDING_BYTES },
    { "limits.cpuMax", "% of a core", offsetof(Limits, cpu_percent) },
    { "limits.ioMax", " bytes a second", offsetof(Limits, io_bytes_per_second) },
    { "limits.ioMax", " operations a second", offsetof(Limits, io_operations_per_second) },
};

static uint64_t limit_at(const Limits *limits, const LimitField *field) {
    return *(const uint64_t *) ((const char *) limits + field->offset);
}

static void compare_with_grant(const Check *c, const Limits *stated) {
    autodone(grant) Grant grant = { 0 };
    Shape shape = c->expected->dispatch->shape;
    Verdict verdict;

    /* The dispatch may be one that was refused half read. */
    if (shape_complete(&shape, c->expected->dispatch->identity.op, &verdict) < 0 ||
        policy_admit(c->expected->policy, &shape, &grant, &verdict) < 0) {
        if (c->ok)
            finding_add(c->findings, "status", "is ok, where the policy denies the dispatch: %s",
                        reason_name(verdict.reason));
        return;
    }
    for (const LimitField *f = granted_fields; f < granted_fields + ELEMENTS(granted_fields); f++)
        if (is_known(c, f->name) && !agrees(limit_at(stated, f), limit_at(&grant.limits, f), f->rounding))
            finding_add(c->findings, f->name, "is %" PRIu64 "%s, where the policy grants %" PRIu64,
                        limit_at(stated, f), f->unit, limit_at(&grant.limits, f));
}

static bool is_grantable(const Policy *policy, const OperationRules *rules, const LimitField *f,
                         uint64_t found) {
    uint64_t own = limit_at(&rules->limits, f);

    for (size_t i = 0; i < policy->runtime_count; i++) {
        uint64_t granted = limit_at(&policy->runtimes[i].limits, f);
        if (granted > 0 && agrees(found, granted, f->rounding))
            return true;
    }
    return agrees(found, own > 0 ? own : limit_at(&policy->manifest.limits, f), f->rounding);
}

/* A result does not say which runtimes it had, so without its dispatch any of them may have set a limit. */
static void compare_with_any_grant(const Check *c, const Limits *stated) {
    const Policy *policy = c->expected->policy;

    for (OperationKind kind = 0; kind < OP_COUNT; kind++) {
        if (!streq(operation_names[kind], string_of(c, "op")))
            continue;
        for (const LimitField *f = granted_fields; f < granted_fields + ELEMENTS(granted_fields); f++)
            if (is_known(c, f->name) &&
                !is_grantable(policy, &policy->manifest.operations[kind], f, limit_at(stated, f)))
                finding_add(c->findings, f->name, "is %" PRIu64 "%s, which the policy does not grant",
                            limit_at(stated, f), f->unit);
    }
}

void check_limits(const Check *c) {
    const Dispatch *d = c->expected->dispatch;
    const Policy *policy = c->expected->policy;

    if (!json_is(field_of(c, "limits"), JSON_OBJECT))
        return;
    Limits stated = stated_limits(c);

    if (d) {
        expect_no_more_than_asked(c, "limits.timeoutMs", d->timeout_ms);
        expect_no_more_than_asked(c, "limits.stdioMaxBytes", d->stdio_max_bytes);
    }
    if (!policy)
        return;

    const Manifest *m = &policy->manifest;
    expect_in_range(c, "limits.timeoutMs", m->timeout_ms, d ? d->timeout_ms : NOT_GIVEN);
    expect_in_range(c, "limits.stdioMaxBytes", m->stdio_max_bytes, d ? d->stdio_max_bytes : NOT_GIVEN);
    expect_number(c, "limits.workspaceMaxBytes", m->workspace.total_bytes, ROUNDING_BYTES);
    expect_number(c, "limits.workspaceOutputMaxBytes", m->workspace.output_bytes, ROUNDING_BYTES);
    expect_number(c, "limits.workspaceLogsMaxBytes", m->workspace.logs_bytes, ROUNDING_BYTES);

    if (d && d->identity.op && d->shape.allowed_executables)
        compare_with_grant(c, &stated);
    else
        compare_with_any_grant(c, &stated);
}
