#include "shared/cutover/gate.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "shared/cutover/attestation.h"
#include "shared/protocol/result.h"

/* Returns the statement, if one that a trusted key signed is installed. */
static Json *judge_installed(const Settings *settings, const Hash *build_id, const Hash *manifest_hash,
                             Json *objections) {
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

    Circumstances circumstances = { &rules, &trusted, build_id, manifest_hash,
                                    clock_usec(CLOCK_REALTIME) / USEC_PER_SEC };
    return attestation_judge(buf_string(&text), text.length, &circumstances, objections);
}

/* Without a statement that a trusted key has signed, the approvals count as pending. */
static Json *judge(const Settings *settings, const Hash *build_id, const Hash *manifest_hash,
                   Json *objections) {
    Json *statement = judge_installed(settings, build_id, manifest_hash, objections);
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

Json *cutover_state(const Settings *settings, const Hash *build_id, const Hash *manifest_hash) {
    autoptr(json) Json *objections = json_new_array();

    json_free(judge(settings, build_id, manifest_hash, objections));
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

Json *cutover_health(const Settings *settings, const Hash *build_id, const Hash *manifest_hash,
                     Json *host_primitives) {
    Json *objections = json_new_array();
    autoptr(json) Json *statement = judge(settings, build_id, manifest_hash, objections);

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
