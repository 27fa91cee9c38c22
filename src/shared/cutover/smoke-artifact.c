/* Checks that a file is the artifact of a whole host smoke. Its own hash only shows an accident. What cannot
 * be written by hand is its receipts, which the host has signed. */
#include "base/alloc.h"
#include "shared/cutover/statement.h"
#include "shared/evidence/canonical.h"
#include "shared/evidence/receipt.h"
#include "shared/protocol/result.h"

#define SMOKE_VERSION 1

static const char *const required_checks[] = {
    "host_primitives",
    "token",
    "artifacts",
    "exec_argv",
    "refusals",
    "forged_evidence",
    "limits",
    "cancel",
    "browser",
    "evidence",
    "ledger",
    "deny_battery",
    "deny_battery_proxy_only",
    "one_subject",
};

/* Landlock is left out, because an eligible kernel may lack it. */
static const char *const common_layers[] = {
    "seccomp", "mounts", "noexec", "network",  "pid",      "ipc", "user",
    "init",    "cgroup", "quota",  "teardown", "evidence", NULL,
};
static const char *const proxy_layers[] = { "firewall", "proxy", NULL };

static const struct {
    const char *op, *status;
} required_receipts[] = {
    { "artifact_write", "ok" },   { "artifact_read", "ok" },  { "exec_argv", "ok" },
    { "browser_action", "ok" },   { "exec_argv", "timeout" }, { "exec_argv", "error" },
    { "exec_argv", "cancelled" },
};

static const char *text_of(const Json *object, const char *key) {
    return json_string(json_get(object, key));
}

static bool has(const Json *object, const char *key, const char *value) {
    return streq(text_of(object, key), value);
}

/* Whether one object in the array has both of these values. */
static bool any_has(const Json *array, const char *key, const char *value, const char *other_key,
                    const char *other_value) {
    JSON_FOREACH (item, array)
        if (has(item, key, value) && has(item, other_key, other_value))
            return true;
    return false;
}

static bool ran_on(const Json *report, const Subject *subject) {
    return has(report, "sandboxBackend", PRODUCTION_BACKEND) &&
           has(report, "supervisorBuildId", subject->build_id);
}

Subject smoke_subject(const Json *artifact) {
    const Json *host = json_get(artifact, "host");

    return (Subject){
        .build_id = text_of(host, "supervisorBuildId"),
        .commit = text_of(host, "commit"),
        .manifest_hash = text_of(host, "operationManifestHash"),
        .programs = json_get(host, "programs"),
        .launchers = json_is_true(json_get(host, "launchers")),
    };
}

static int check_verdicts(const Json *artifact, Error *err) {
    const Json *checks = json_get(artifact, "checks"), *host = json_get(artifact, "host");
    bool go = has(artifact, "status", "GO") && has(host, "sandboxBackend", PRODUCTION_BACKEND);

    JSON_FOREACH (check, checks)
        go = go && has(check, "status", "GO");
    if (!go)
        return refuse(err, -EINVAL, "the smoke said NO_GO; only a GO from an eligible host can be attested");

    for (size_t i = 0; i < ELEMENTS(required_checks); i++)
        if (!any_has(checks, "name", required_checks[i], "status", "GO"))
            return refuse(err, -EINVAL, "the smoke lacks the check %s", required_checks[i]);
    return 0;
}

static int check_subject(const Subject *subject, Error *err) {
    if (!subject->commit || !json_is(subject->programs, JSON_OBJECT) || subject->programs->count == 0)
        return refuse(err, -EINVAL, "the smoke's host does not name its commit and its programs");
    JSON_FOREACH (program, subject->programs)
        if (!hash_is_valid(json_string(program)))
            return refuse(err, -EINVAL, "the smoke's host could not read its program %.200s", program->key);
    return 0;
}

/* Returns the first of the layers in which no probe held, or NULL. */
static const char *untested_layer(const Json *probes, const char *const *layers) {
    while (*layers && any_has(probes, "layer", *layers, "verdict", "held"))
        layers++;
    return *layers;
}

static int check_battery(const Json *report, const char *network, const Subject *subject, Error *err) {
    const Json *probes = json_get(report, "probes");

    if (!has(report, "network", network))
        return refuse(err, -EINVAL, "the smoke lacks the report of the deny battery with the network %s",
                      network);
    if (!ran_on(report, subject))
        return refuse(err, -EINVAL, "the deny battery (%s) ran on another build than the smoke", network);

    bool holds = json_is_true(json_get(report, "holds"));
    JSON_FOREACH (probe, probes)
        holds &= has(probe, "verdict", "held") ||
                 (has(probe, "verdict", "skipped") && has(probe, "layer", "landlock"));
    if (!holds)
        return refuse(err, -EINVAL, "not every probe of the deny battery (%s) held", network);

    const char *layer = untested_layer(probes, common_layers);
    if (!layer && streq(network, "proxy-only"))
        layer = untested_layer(probes, proxy_layers);
    if (layer)
        return refuse(err, -EINVAL, "the deny battery (%s) has no probe of the layer %s", network, layer);
    return 0;
}

/* A receipt holds no time. So the smoke puts its start into the correlation id of each operation, and an old
 * smoke cannot be given a new date. */
static int check_receipt(const Json *receipt, const Keyring *host_keys, const Subject *subject,
                         const char *correlation_id, Error *err) {
    const Json *record = json_get(receipt, "record");

    int r = host_keys->count > 0 ? receipt_check(host_keys, receipt, &record, err) : 0;
    if (r < 0)
        return r;
    if (!ran_on(record, subject) || !has(record, "operationManifestHash", subject->manifest_hash))
        return refuse(err, -EINVAL, "it is from another build or policy than the smoke");
    if (!has(record, "correlationId", correlation_id))
        return refuse(err, -EINVAL, "it is not from the smoke that began at this startedAt");
    return 0;
}

static int check_receipts(const Json *artifact, const Keyring *host_keys, uint64_t started_sec, Error *err) {
    autofree char *correlation_id = xasprintf("smoke_%s", format_utc(started_sec).text);
    autoptr(json) Json *records = json_new_array();
    Subject subject = smoke_subject(artifact);

    JSON_FOREACH (receipt, json_get(artifact, "receipts")) {
        int r = check_receipt(receipt, host_keys, &subject, correlation_id, err);
        if (r < 0)
            return fail_within(err, r, "receipts[%zu]", records->count);
        json_append(records, json_copy(json_get(receipt, "record")));
    }

    for (size_t i = 0; i < ELEMENTS(required_receipts); i++)
        if (!any_has(records, "op", required_receipts[i].op, "status", required_receipts[i].status))
            return refuse(err, -EINVAL, "the smoke lacks a receipt for %s with the status %s",
                          required_receipts[i].op, required_receipts[i].status);
    return 0;
}

static int check_contents(const Json *artifact, const Keyring *host_keys, Error *err) {
    const Json *started = json_get(artifact, "startedAt");
    Subject subject = smoke_subject(artifact);
    uint64_t started_sec = 0;

    int r = check_verdicts(artifact, err);
    if (r >= 0)
        r = check_subject(&subject, err);
    if (r >= 0)
        r = check_battery(json_get(artifact, "battery"), "off", &subject, err);
    if (r >= 0)
        r = check_battery(json_get(artifact, "batteryProxyOnly"), "proxy-only", &subject, err);
    if (r >= 0)
        r = started ? field_utc(started, NULL, &started_sec, err)
                    : refuse(err, -EINVAL, "the smoke lacks startedAt");
    return r < 0 ? r : check_receipts(artifact, host_keys, started_sec, err);
}

int statement_add_smoke(Json *statement, const Json *artifact, const Keyring *host_keys, Error *err) {
    static const char *const bound[] = { "commit", "supervisorBuildId", "programs", "operationManifestHash",
                                         "cutoverRulesHash" };

    if (json_u64_or(json_get(artifact, "smokeVersion"), 0) != SMOKE_VERSION)
        return refuse(err, -EINVAL, "this is not an artifact of humanwork-sandbox-smoke, of version %d",
                      SMOKE_VERSION);

    autoptr(json) Json *body = json_copy_normalized(artifact);
    autoptr(json) Json *stated_hash = json_take(body, "hash");
    Hash hash = json_hash(body);
    if (!streq(json_string(stated_hash), hash.text))
        return refuse(err, -EINVAL, "the artifact does not match its hash: it was changed after the smoke");
    int r = check_contents(body, host_keys, err);
    if (r < 0)
        return r;

    for (size_t i = 0; i < ELEMENTS(bound); i++)
        json_set(statement, bound[i], json_copy(json_get(json_get(body, "host"), bound[i])));
    Json *smoke = json_set_object(statement, "smoke");
    json_set(smoke, "hash", json_new_hash(&hash));
    json_set_string(smoke, "status", "GO");
    json_set_string(smoke, "startedAt", text_of(body, "startedAt"));
    if (host_keys->count > 0)
        json_set_string(smoke, "receiptKeyId", text_of(json_get(body, "receipts")->items[0], "keyId"));
    return 0;
}
