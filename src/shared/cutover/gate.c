#include "shared/cutover/gate.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "shared/cutover/attestation.h"
#include "shared/cutover/commit.h"
#include "shared/cutover/programs.h"
#include "shared/protocol/result.h"

/* Returns the statement, if one that a trusted key signed is installed. programs is NULL unless the caller
 * has already hashed them. */
static Json *judge_installed(GateHost host, const Json *programs, Json *objections) {
    const Settings *settings = host.settings;
    autofree char *path = xasprintf("%s/%s", settings->config_dir, ATTESTATION_FILE);
    autodone(buf) Buf text = { .limit = ATTESTATION_MAX_BYTES };

    int r = file_read_at(AT_FDCWD, path, &text);
    if (r == -ENOENT)
        return NULL;
    if (r < 0) {
        objection_add(objections, "attestation_malformed", "%s cannot be read: %s.", ATTESTATION_FILE,
                      r == -ENOBUFS ? "it is larger than 64 KiB" : strerror(-r));
        return NULL;
    }

    autofree char *keys_path = xasprintf("%s/%s", settings->config_dir, TRUSTED_KEYS_FILE);
    autodone(cutover_rules) CutoverRules rules = { 0 };
    autodone(keyring) Keyring trusted = { 0 };
    Error err;

    if (cutover_rules_load(settings->policy_dir, &rules, &err) < 0) {
        objection_add(objections, "cutover_rules_invalid", "%s.", err.message);
        return NULL;
    }
    if (keyring_add_file(&trusted, keys_path, &err) < 0) {
        objection_add(objections, "attestation_key_untrusted", "No key is trusted: %s.", err.message);
        return NULL;
    }

    autoptr(json) Json *hashed = programs ? NULL : programs_hash(settings, host.cache_fd);
    Subject subject = {
        .build_id = host.build_id->text,
        .commit = source_commit,
        .manifest_hash = host.policy ? host.policy->hash.text : NULL,
        .programs = programs ? programs : hashed,
        .launchers = host.policy && host.policy->manifest.launchers,
    };
    Circumstances circumstances = { &rules, &trusted, subject, clock_usec(CLOCK_REALTIME) / USEC_PER_SEC };
    return attestation_judge(buf_string(&text), text.length, &circumstances, objections);
}

/* Without a statement that a trusted key has signed, the approvals count as pending. */
static Json *judge(GateHost host, const Json *programs, Json *objections) {
    Json *statement = host.settings->config_dir ? judge_installed(host, programs, objections) : NULL;
    if (!statement)
        objection_add(objections, REASON_COSIGN_PENDING,
                      "No signed attestation records the approvals; see `sandboxctl attest --help`.");
    return statement;
}

static void set_status(Json *object, bool go) {
    json_set_string(object, "status", go ? "GO" : "NO_GO");
}

static Json *state_from(const Json *objections) {
    Json *state = json_new_object();

    set_status(state, objections->count == 0);
    Json *reasons = json_set_array(state, "reasons");
    JSON_FOREACH (objection, objections)
        if (!json_has_string(reasons, json_string(json_get(objection, "reason"))))
            json_append(reasons, json_copy(json_get(objection, "reason")));
    return state;
}

Json *cutover_state(GateHost host) {
    autoptr(json) Json *objections = json_new_array();

    json_free(judge(host, NULL, objections));
    return state_from(objections);
}

static Json *describe_cosign(const Json *statement, const Json *reasons) {
    Json *cosign = json_new_object();
    bool pending = json_has_string(reasons, REASON_COSIGN_PENDING);

    set_status(cosign, !pending);
    json_set_string(cosign, "reason", pending ? REASON_COSIGN_PENDING : NULL);
    json_set(cosign, "decision", json_copy(json_get(statement, "decision")));
    json_set(cosign, "approvals", statement ? json_copy(json_get(statement, "approvals")) : json_new_array());
    return cosign;
}

static void object_to_host(const Json *host, Json *objections) {
    if (!streq(json_string(json_get(host, "status")), "GO"))
        objection_add(objections, "host_primitives_not_ready", "`sandboxctl doctor` gives the cures.");
    if (!streq(json_string(json_get(host, "sandboxBackend")), PRODUCTION_BACKEND))
        objection_add(objections, "backend_not_for_production", "Only %s serves production.",
                      PRODUCTION_BACKEND);
}

/* The smoke copies these from health, and `sandboxctl attest` from the smoke. */
static void describe_subject(GateHost host, Json *primitives) {
    autodone(cutover_rules) CutoverRules rules = { 0 };

    json_set_string(primitives, "commit", source_commit);
    if (!host.settings->config_dir)
        return;
    (void) cutover_rules_load(host.settings->policy_dir, &rules, NULL);
    json_set(primitives, "programs", programs_hash(host.settings, host.cache_fd));
    json_set(primitives, "cutoverRulesHash", json_new_hash(&rules.hash));
    if (host.policy)
        json_set_bool(primitives, "launchers", host.policy->manifest.launchers);
}

Json *cutover_health(GateHost host, Json *host_primitives) {
    Json *objections = json_new_array();

    describe_subject(host, host_primitives);
    autoptr(json) Json *statement = judge(host, json_get(host_primitives, "programs"), objections);
    object_to_host(host_primitives, objections);
    bool go = objections->count == 0;
    Json *gate = state_from(objections);
    const Json *reasons = json_get(gate, "reasons");
    json_set(gate, "objections", objections);
    json_set(gate, "expiresAt", json_copy(json_get(statement, "expiresAt")));
    json_set(gate, "smokeHash", json_copy(json_find(statement, "smoke.hash")));

    Json *health = json_new_object();
    set_status(health, go);
    json_set_bool(health, "productionReady", go);
    json_set(health, "noGoReasons", json_copy(reasons));

    Json *checks = json_set_object(health, "checks");
    json_set(checks, "adrCosign", describe_cosign(statement, reasons));
    json_set(checks, "hostPrimitives", host_primitives);
    json_set(checks, "productionCutoverGate", gate);
    return health;
}
