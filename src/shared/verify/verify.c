#include "base/alloc.h"
#include "shared/protocol/result.h"
#include "shared/verify/checks.h"

/* The production backend has every limit and every clean-up step, so none of these may be null. */
static void check_nothing_absent(const Check *c) {
    static const char *const steps[] = { "cleanup.cgroupKilled", "cleanup.cgroupRemoved",
                                         "cleanup.quotaReleased" };

    for (size_t i = 0; i < ELEMENTS(steps); i++)
        if (json_is(field_of(c, steps[i]), JSON_NULL))
            finding_add(c->findings, steps[i], "is null");
    if (!c->ok || !json_is(field_of(c, "limits"), JSON_OBJECT))
        return;

    JSON_FOREACH (limit, field_of(c, "limits")) {
        if (!is_limit_name(limit->key))
            continue;
        autofree char *value = xasprintf("limits.%s", limit->key);
        autofree char *mechanism = xasprintf("enforcement.%s", limit->key);
        if (limit->type == JSON_NULL)
            finding_add(c->findings, value, "is null");
        if (is_known(c, "enforcement") && !string_of(c, mechanism))
            finding_add(c->findings, mechanism, "names no mechanism");
    }
}

Json *verify_result(const Json *result, const Expectations *expected) {
    Check c = check_common(result, expected, PRODUCTION_BACKEND);

    check_nothing_absent(&c);
    return c.findings;
}
