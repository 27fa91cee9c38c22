#include "shared/cutover/gate.h"

#include "base/clock.h"
#include "shared/cutover/statement.h"
#include "support.h"

#define GO_HOST "{'status':'GO','sandboxBackend':'linux-bwrap-supervisor'}"
#define APPROVAL(role, approver) "{'role':'" role "','approver':'" approver "','reference':'made up'}"
#define TWO_APPROVALS APPROVAL("architecture", "test-a") "," APPROVAL("operations", "test-b")

static Settings settings;
static SigningKey key;
static Hash build_id, manifest_hash;
static Json *statement;

static void set_times(int64_t issued_in_sec, int64_t expires_in_sec) {
    int64_t now = (int64_t) (clock_usec(CLOCK_REALTIME) / USEC_PER_SEC);

    json_set_string(statement, "issuedAt", format_utc((uint64_t) (now + issued_in_sec)).text);
    json_set_string(statement, "expiresAt", format_utc((uint64_t) (now + expires_in_sec)).text);
}

static void set_up(void) {
    settings = (Settings){ .config_dir = (char *) test_dir(), .policy_dir = SOURCE_DIR "/policy" };
    build_id = hash_bytes("build", 5);
    manifest_hash = hash_bytes("policy", 6);
    cr_assert_eq(signing_key_generate(&key, NULL), 0);
    cr_assert_eq(public_key_publish(&key.public, test_dir_fd(), TRUSTED_KEYS_FILE, NULL), 0);

    statement = test_json(
        "{'decision':'ADR-022','smoke':{'status':'GO'},"
        "'approvals':[" TWO_APPROVALS
        "," APPROVAL("security", "test-c") "],"
                                           "'ci':{'provider':'github-actions','run':'made up','commit':'abc',"
                                           "'conclusion':'success','checks':{'tests':'success'}}}");
    json_set(statement, "supervisorBuildId", json_new_hash(&build_id));
    json_set(statement, "operationManifestHash", json_new_hash(&manifest_hash));
    json_set(json_get(statement, "smoke"), "hash", json_new_hash(&build_id));
    set_times(0, 3600);
}

TestSuite(gate, .init = set_up);

static void install(Json *attestation) {
    autofree char *text = json_to_string(attestation, JSON_PRETTY);
    test_write(ATTESTATION_FILE, text);
    json_free(attestation);
}

static void assert_reasons(const char *reasons) {
    autoptr(json) Json *state = cutover_state(&settings, &build_id, &manifest_hash);
    autoptr(json) Json *expected = test_json(reasons);
    autofree char *text = json_to_string(state, JSON_COMPACT);

    cr_assert(json_equal(json_get(state, "reasons"), expected), "%s, not %s", text, reasons);
    cr_assert_str_eq(json_string(json_get(state, "status")), expected->count == 0 ? "GO" : "NO_GO");
}

Test(gate, is_shut_until_an_attestation_is_installed) {
    assert_reasons("['adr_cosign_pending']");
    install(attestation_sign(&key, statement));
    assert_reasons("[]");
}

Test(gate, needs_the_signature_of_a_trusted_key) {
    SigningKey stranger;

    Json *attestation = attestation_sign(&key, statement);
    json_free(json_take(attestation, "signature"));
    install(attestation);
    assert_reasons("['attestation_unsigned','adr_cosign_pending']");

    cr_assert_eq(signing_key_generate(&stranger, NULL), 0);
    install(attestation_sign(&stranger, statement));
    assert_reasons("['attestation_key_untrusted','adr_cosign_pending']");

    attestation = attestation_sign(&stranger, statement);
    json_set_string(attestation, "keyId", public_key_id(&key.public).text);
    install(attestation);
    assert_reasons("['attestation_altered','adr_cosign_pending']");

    install(attestation_sign(&key, statement));
    cr_assert_eq(unlinkat(test_dir_fd(), TRUSTED_KEYS_FILE, 0), 0);
    assert_reasons("['attestation_key_untrusted','adr_cosign_pending']");
}

Test(gate, holds_to_the_period) {
    static const struct {
        int64_t issued, expires;
        const char *reasons;
    } cases[] = {
        { -3600, 0, "['attestation_expired']" },
        { 60, 3600, "[]" },
        { 3600, 7200, "['attestation_not_yet_valid']" },
        { 0, 90 * (int64_t) SECONDS_PER_DAY, "[]" },
        { -1, 90 * (int64_t) SECONDS_PER_DAY, "['attestation_period_too_long']" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        set_times(cases[i].issued, cases[i].expires);
        install(attestation_sign(&key, statement));
        assert_reasons(cases[i].reasons);
    }
}

Test(gate, refuses_a_signed_statement_that_falls_short) {
    static const struct {
        const char *object, *key, *value, *reasons;
    } cases[] = {
        { NULL, "approvals", "[" TWO_APPROVALS "]", "['adr_cosign_pending']" },
        { NULL, "approvals", "[" TWO_APPROVALS "," APPROVAL("security", "TEST-A") "]",
          "['adr_cosign_pending']" },
        { NULL, "decision", "'ADR-021'", "['adr_cosign_pending']" },
        { NULL, "expiresAt", "'2099-02-30T00:00:00Z'", "['attestation_malformed','adr_cosign_pending']" },
        { NULL, "override", "true", "['attestation_malformed','adr_cosign_pending']" },
        { "ci", "provider", "'local'", "['ci_not_green']" },
        { "ci", "conclusion", "'failure'", "['ci_not_green']" },
        { "ci", "checks", "{'tests':'skipped'}", "['ci_not_green']" },
        { "ci", "checks", "{}", "['ci_not_green']" },
        { "smoke", "status", "'NO_GO'", "['host_smoke_not_go']" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoptr(json) Json *copy = json_copy(statement);
        json_set(cases[i].object ? json_get(copy, cases[i].object) : copy, cases[i].key,
                 test_json(cases[i].value));
        install(attestation_sign(&key, copy));
        assert_reasons(cases[i].reasons);
    }
}

Test(gate, is_for_one_build_and_one_policy) {
    install(attestation_sign(&key, statement));
    manifest_hash = hash_bytes("edited", 6);
    assert_reasons("['attestation_for_another_policy']");
    build_id = (Hash){ "" };
    assert_reasons("['attestation_for_another_build','attestation_for_another_policy']");
}

Test(gate, health_needs_the_host_as_well) {
    static const char *const cases[][2] = {
        { GO_HOST, "[]" },
        { "{'status':'NO_GO','sandboxBackend':'linux-bwrap-supervisor'}", "['host_primitives_not_ready']" },
        { "{'status':'GO','sandboxBackend':'linux-bwrap-dev'}", "['backend_not_for_production']" },
    };

    install(attestation_sign(&key, statement));
    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoptr(json) Json *health =
            cutover_health(&settings, &build_id, &manifest_hash, test_json(cases[i][0]));
        autoptr(json) Json *reasons = test_json(cases[i][1]);

        cr_assert(json_equal(json_get(health, "noGoReasons"), reasons));
        cr_assert_eq(json_is_true(json_get(health, "productionReady")), i == 0);
        cr_assert_str_eq(json_string(json_get(health, "status")), i == 0 ? "GO" : "NO_GO");
        cr_assert_str_eq(json_string(json_find(health, "checks.adrCosign.status")), "GO");
    }
}

Test(gate, a_failed_job_is_not_hidden_by_its_namesake) {
    autoptr(json) Json *run = test_json("{'url':'u','headSha':'abc','conclusion':'success','jobs':["
                                        "{'name':'tests','conclusion':'failure'},"
                                        "{'name':'tests','conclusion':'success'}]}");

    cr_assert_eq(statement_add_github_run(statement, run, NULL), 0);
    install(attestation_sign(&key, statement));
    assert_reasons("['ci_not_green']");
}
