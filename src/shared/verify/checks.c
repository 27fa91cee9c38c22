#include "shared/verify/checks.h"

#include "shared/protocol/result.h"

static void check_outcome(const Check *c) {
    Status status = result_status(c->result);
    Reason reason = reason_from_name(string_of(c, "reason"));

    if (status == STATUS_COUNT)
        finding_add(c->findings, "status", "is not a status of the protocol");
    else if (reason == REASON_COUNT || reason_status(reason) != status)
        finding_add(c->findings, "reason", "does not go with the status %s", status_name(status));

    if (is_known(c, "exitCode") && is_known(c, "signal"))
        finding_add(c->findings, "signal", "is set, and so is exitCode");
    if (c->ok && streq(string_of(c, "op"), operation_names[OP_EXEC_ARGV]) && !is_known(c, "exitCode") &&
        !is_known(c, "signal"))
        finding_add(c->findings, "exitCode", "is null, and so is signal");
}

static void expect_as_dispatched(const Check *c, const char *field, const char *dispatched) {
    if (is_known(c, field) && !streq(string_of(c, field), dispatched))
        finding_add(c->findings, field, "is not that of the dispatch");
}

static void check_dispatch(const Check *c, const Dispatch *d) {
    expect_as_dispatched(c, "id", d->identity.id);
    expect_as_dispatched(c, "orgId", d->identity.org_id);
    expect_as_dispatched(c, "runId", d->identity.run_id);
    expect_as_dispatched(c, "correlationId", d->identity.correlation_id);
    expect_as_dispatched(c, "op", d->identity.op);
    expect_as_dispatched(c, "requestedNetwork", d->identity.network);
    /* Of text that is not one JSON object, the supervisor may have read and hashed only a part. */
    if ((c->ok || d->document) && is_known(c, "requestHash") &&
        !streq(string_of(c, "requestHash"), d->hash.text))
        finding_add(c->findings, "requestHash", "is not the hash of the dispatch's bytes");
}

static void check_network(const Check *c) {
    static const char *const addresses[] = { "proxy.lease", "proxy.hostAddress", "proxy.sandboxAddress" };
    const char *effective = string_of(c, "effectiveNetwork");

    if (effective && !streq(effective, string_of(c, "requestedNetwork")))
        finding_add(c->findings, "effectiveNetwork", "is not the network that was requested");
    if (is_known(c, "proxy") && !streq(string_of(c, "requestedNetwork"), network_names[NETWORK_PROXY_ONLY]))
        finding_add(c->findings, "proxy", "is set, where proxy-only was not requested");
    if (!c->ok || !streq(effective, network_names[NETWORK_PROXY_ONLY]))
        return;

    if (!is_known(c, "proxy")) {
        finding_add(c->findings, "proxy", "is null, where the network was proxy-only");
        return;
    }
    if (!string_of(c, "proxy.configHash") || !hash_is_valid(string_of(c, "proxy.configHash")))
        finding_add(c->findings, "proxy.configHash", "is not a hash");
    for (size_t i = 0; i < ELEMENTS(addresses); i++)
        if (!string_of(c, addresses[i]))
            finding_add(c->findings, addresses[i], "is not an address");
    if (!json_is_true(field_of(c, "proxy.linkRemoved")))
        finding_add(c->findings, "proxy.linkRemoved", "is not true");
}

/* Where the kernel has Landlock it must have been applied, and where it has not, the result must say so. */
static void check_landlock(const Check *c) {
    static const char *const flags[] = { "landlock.enabled", "landlock.rulesetApplied" };
    bool available = json_is_true(field_of(c, "landlock.available"));

    if (!json_is(field_of(c, "landlock.available"), JSON_BOOL))
        return;
    for (size_t i = 0; i < ELEMENTS(flags); i++)
        if (json_is_true(field_of(c, flags[i])) != available)
            finding_add(c->findings, flags[i], "does not agree with landlock.available");
    if (available ? json_u64_or(field_of(c, "landlock.abi"), 0) == 0 : is_known(c, "landlock.abi"))
        finding_add(c->findings, "landlock.abi", "does not agree with landlock.available");
    if (available ? is_known(c, "landlock.reason")
                  : !streq(string_of(c, "landlock.reason"), "kernel_unsupported"))
        finding_add(c->findings, "landlock.reason", "does not agree with landlock.available");
}

static void check_cleanup(const Check *c) {
    static const char *const steps[] = { "cleanup.processTreeReaped", "cleanup.cgroupRemoved",
                                         "cleanup.workspaceTornDown", "cleanup.quotaReleased" };

    for (size_t i = 0; i < ELEMENTS(steps); i++)
        if (is_known(c, steps[i]) && !json_is_true(field_of(c, steps[i])))
            finding_add(c->findings, steps[i], "is not true");
}

static void check_cutover(const Check *c) {
    const char *status = string_of(c, "cutover.status");
    const Json *reasons = field_of(c, "cutover.reasons");
    bool excused = !c->ok && !is_known(c, "cutover") && c->expected->accept_unsigned_failure;

    if (status && reasons && !streq(status, reasons->count == 0 ? "GO" : "NO_GO"))
        finding_add(c->findings, "cutover.status", "does not agree with cutover.reasons");
    if (c->expected->production && !streq(status, "GO") && !excused)
        finding_add(c->findings, "cutover.status", "is not GO, so this host may not serve production");
}

Check check_common(const Json *result, const Expectations *expected, const char *backend) {
    Check c = { result, expected, result_status(result) == STATUS_OK, json_new_array() };

    if (!json_is(result, JSON_OBJECT)) {
        finding_add(c.findings, "result", "is not an object");
        return c;
    }
    check_form(&c);
    if (is_known(&c, "sandboxBackend") && !streq(string_of(&c, "sandboxBackend"), backend))
        finding_add(c.findings, "sandboxBackend", "is not %s", backend);
    check_outcome(&c);
    if (expected->dispatch)
        check_dispatch(&c, expected->dispatch);
    if (expected->policy && is_known(&c, "operationManifestHash") &&
        !streq(string_of(&c, "operationManifestHash"), expected->policy->hash.text))
        finding_add(c.findings, "operationManifestHash", "is not %s, the hash of the policy",
                    expected->policy->hash.text);
    check_network(&c);
    check_limits(&c);
    if (c.ok) {
        check_landlock(&c);
        check_cleanup(&c);
    }
    check_cutover(&c);
    check_receipt(&c);
    return c;
}
