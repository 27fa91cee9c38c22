/* The checks that only the production backend must pass. It has every limit and every step of the clean-up,
 * so none of those may be null. */
#include "shared/verify/checks.h"

static void check_every_cleanup_step(const Check *c, const Cleanup *cleanup) {
    const Flag *const steps[] = { &cleanup->cgroup_killed, &cleanup->cgroup_removed,
                                  &cleanup->quota_released };

    for (size_t i = 0; i < ELEMENTS(steps); i++)
        if (*steps[i] == FLAG_UNKNOWN)
            find_fault(c, steps[i], "is null");
}

static void check_every_limit(const Check *c) {
    const Result *r = &c->result;
    const Json *limits = json_get(c->document, "limits");

    /* The two tables come from the same rows, so they are in the same order. */
    for (size_t i = 0; stated_limit_fields[i].key; i++) {
        const Json *value = json_get(limits, stated_limit_fields[i].key);
        const Name *mechanism =
            (const void *) ((const char *) &r->enforcement + enforcement_fields[i].offset);

        if (json_is(value, JSON_NULL))
            find_fault(c, (const char *) &r->limits + stated_limit_fields[i].offset, "is null");
        if (value && r->enforcement.present && !*mechanism)
            find_fault(c, mechanism, "names no mechanism");
    }
}

void check_production(const Check *c) {
    if (c->result.cleanup.present)
        check_every_cleanup_step(c, &c->result.cleanup);
    if (c->ok)
        check_every_limit(c);
}

Json *verify_session_result(const Json *result, const SessionExpectations *expected) {
    Check c;

    if (check_begin(result, expected, &c)) {
        check_claims(&c, PRODUCTION_BACKEND);
        check_receipt(&c);
        check_production(&c);
    }
    return c.findings;
}

Json *verify_result(const Json *result, const Expectations *expected) {
    return verify_session_result(result, &(SessionExpectations){ *expected, FORM_OPERATION });
}
