#include "shared/cutover/gate.h"

#include <unistd.h>

#include "base/clock.h"
#include "shared/cutover/commit.h"
#include "shared/cutover/programs.h"
#include "shared/cutover/statement.h"
#include "support.h"

#define GO_HOST "{'status':'GO','sandboxBackend':'linux-bwrap-supervisor'}"
#define APPROVAL(role, approver) "{'role':'" role "','approver':'" approver "','reference':'made up'}"
#define TWO_APPROVALS APPROVAL("architecture", "test-a") "," APPROVAL("operations", "test-b")
#define APPROVALS_WITH(third) "[" TWO_APPROVALS "," third "]"
#define GITHUB "'apiUrl':'https://github.invalid','repository':'test/test','workflow':'tests.yml'"
#define RELEASED_RULES                                                                                 \
    "'version':1,'decision':'ADR-022','roles':['architecture','operations','security'],'ciProvider':'" \
    "github-actions','ciChecks':['tests'],'maxValidityDays':90"

static Settings settings;
static SigningKey key;
static Hash build_id;
static Policy policy;
static GateHost host;
static Json *statement;

static void write_json(const char *path, Json *document) {
    autofree char *text = json_to_string(document, JSON_PRETTY);
    test_write(path, text);
    json_free(document);
}

/* Installs the rules, and makes the statement one for them. */
static void set_rules(const char *text) {
    autodone(cutover_rules) CutoverRules rules = { 0 };

    write_json(CUTOVER_RULES_FILE, test_json(text));
    cr_assert_eq(cutover_rules_load(test_dir(), &rules, NULL), 0);
    json_set(statement, "cutoverRulesHash", json_new_hash(&rules.hash));
}

static void set_smoke_time(int64_t started_in_sec) {
    uint64_t issued_sec = 0;

    cr_assert_eq(field_utc(json_get(statement, "issuedAt"), NULL, &issued_sec, NULL), 0);
    json_set_string(json_get(statement, "smoke"), "startedAt",
                    format_utc((uint64_t) ((int64_t) issued_sec + started_in_sec)).text);
}

static void set_times(int64_t issued_in_sec, int64_t expires_in_sec) {
    int64_t now = (int64_t) (clock_usec(CLOCK_REALTIME) / USEC_PER_SEC);

    json_set_string(statement, "issuedAt", format_utc((uint64_t) (now + issued_in_sec)).text);
    json_set_string(statement, "expiresAt", format_utc((uint64_t) (now + expires_in_sec)).text);
    set_smoke_time(0);
}

static void set_up(void) {
    settings = (Settings){ .config_dir = (char *) test_dir(), .policy_dir = (char *) test_dir() };
    settings.running_dir = settings.executable_dir = xasprintf("%s/bin", test_dir());
    settings.bwrap = xasprintf("%s/bwrap", test_dir());
    test_write("bwrap", "bubblewrap");
    test_write("bin/sandbox-init", "init");
    build_id = hash_bytes("build", 5);
    policy.hash = hash_bytes("policy", 6);
    host = (GateHost){ &settings, -1, &build_id, &policy };
    cr_assert_eq(signing_key_generate(&key, NULL), 0);
    cr_assert_eq(public_key_publish(&key.public, test_dir_fd(), TRUSTED_KEYS_FILE, NULL), 0);

    statement = test_json("{'decision':'ADR-022','smoke':{'status':'GO'},"
                          "'ci':{'provider':'github-actions','run':'made up','source':'api'," GITHUB ","
                          "'conclusion':'success','checks':{'tests':'success'}}}");
    json_set(statement, "approvals", test_json(APPROVALS_WITH(APPROVAL("security", "test-c"))));
    json_set(statement, "supervisorBuildId", json_new_hash(&build_id));
    json_set(statement, "operationManifestHash", json_new_hash(&policy.hash));
    json_set(statement, "programs", programs_hash(&settings, -1));
    json_set_string(statement, "commit", source_commit);
    json_set_string(json_get(statement, "ci"), "commit", source_commit);
    json_set(json_get(statement, "smoke"), "hash", json_new_hash(&build_id));
    json_set(json_get(statement, "smoke"), "receiptKeyId", json_new_hash(&build_id));
    set_rules("{" RELEASED_RULES ",'approvers':['test-a','test-b','test-c'],'github':{" GITHUB "}}");
    set_times(0, 3600);
}

TestSuite(gate, .init = set_up);

static void install(Json *attestation) {
    write_json(ATTESTATION_FILE, attestation);
}

static void assert_reasons(const char *reasons) {
    autoptr(json) Json *state = cutover_state(host);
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
        { NULL, "approvals", APPROVALS_WITH(APPROVAL("security", "test-a") "," APPROVAL("other", "test-c")),
          "['adr_cosign_pending']" },
        { NULL, "approvals", APPROVALS_WITH(APPROVAL("security", "anybody")), "['adr_cosign_pending']" },
        { NULL, "approvals", APPROVALS_WITH(APPROVAL("security", "anybody") "," APPROVAL("other", "test-c")),
          "['adr_cosign_pending']" },
        { NULL, "commit", "'abc'", "['attestation_for_another_build','ci_for_another_commit']" },
        { NULL, "commit", "null", "['attestation_covers_too_little']" },
        { NULL, "programs", "null", "['attestation_covers_too_little']" },
        { NULL, "cutoverRulesHash", "null", "['attestation_covers_too_little']" },
        { NULL, "programs", "{}", "['attestation_for_another_build']" },
        { NULL, "programs", "{'bwrap':null}", "['attestation_malformed','adr_cosign_pending']" },
        { NULL, "decision", "'ADR-021'", "['adr_cosign_pending']" },
        { NULL, "expiresAt", "'2099-02-30T00:00:00Z'", "['attestation_malformed','adr_cosign_pending']" },
        { NULL, "override", "true", "['attestation_malformed','adr_cosign_pending']" },
        { "ci", "provider", "'local'", "['ci_not_green']" },
        { "ci", "conclusion", "'failure'", "['ci_not_green']" },
        { "ci", "checks", "{'tests':'skipped'}", "['ci_not_green']" },
        { "ci", "checks", "{}", "['ci_not_green']" },
        { "ci", "commit", "'abc'", "['ci_for_another_commit']" },
        { "ci", "source", "'file'", "['ci_not_verified']" },
        { "ci", "source", "null", "['ci_not_verified']" },
        { "ci", "apiUrl", "'https://other.invalid'", "['ci_not_verified']" },
        { "ci", "repository", "'other/test'", "['ci_not_verified']" },
        { "ci", "workflow", "'other.yml'", "['ci_not_verified']" },
        { "smoke", "receiptKeyId", "null", "['host_smoke_not_verified']" },
        { "smoke", "startedAt", "null", "['host_smoke_not_recent']" },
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
    policy.hash = hash_bytes("edited", 6);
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
        autoptr(json) Json *health = cutover_health(host, test_json(cases[i][0]));
        autoptr(json) Json *reasons = test_json(cases[i][1]);

        cr_assert(json_equal(json_get(health, "noGoReasons"), reasons));
        cr_assert_eq(json_is_true(json_get(health, "productionReady")), i == 0);
        cr_assert_str_eq(json_string(json_get(health, "status")), i == 0 ? "GO" : "NO_GO");
        cr_assert_str_eq(json_string(json_find(health, "checks.adrCosign.status")), "GO");
    }
}

Test(gate, the_smoke_must_be_recent_when_it_is_signed) {
    static const struct {
        int64_t started;
        const char *reasons;
    } cases[] = {
        { -7 * (int64_t) SECONDS_PER_DAY, "[]" },
        { -7 * (int64_t) SECONDS_PER_DAY - 1, "['host_smoke_not_recent']" },
        { CLOCK_SKEW_SEC, "[]" },
        { CLOCK_SKEW_SEC + 1, "['host_smoke_not_recent']" },
    };

    set_times(-30 * (int64_t) SECONDS_PER_DAY, 3600);
    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        set_smoke_time(cases[i].started);
        install(attestation_sign(&key, statement));
        assert_reasons(cases[i].reasons);
    }
}

Test(gate, is_shut_by_a_program_that_is_changed_missing_or_new) {
    install(attestation_sign(&key, statement));
    test_write("bwrap", "another");
    assert_reasons("['attestation_for_another_build']");
    cr_assert_eq(unlinkat(test_dir_fd(), "bwrap", 0), 0);
    assert_reasons("['attestation_for_another_build']");
    test_write("bwrap", "bubblewrap");
    assert_reasons("[]");
    test_write("hostsmoke/smoke/json.py", "");
    assert_reasons("['attestation_for_another_build']");
}

Test(gate, is_shut_while_the_manifest_allows_launchers) {
    install(attestation_sign(&key, statement));
    policy.manifest.launchers = true;
    assert_reasons("['launchers_allowed']");
}

Test(gate, is_for_one_file_of_rules) {
    install(attestation_sign(&key, statement));
    set_rules("{" RELEASED_RULES ",'approvers':['test-c','test-b','test-a'],'github':{" GITHUB "}}");
    assert_reasons("['attestation_for_another_policy']");
}

Test(gate, rules_that_name_no_approvers_open_no_gate) {
    set_rules("{" RELEASED_RULES ",'github':{" GITHUB "}}");
    install(attestation_sign(&key, statement));
    assert_reasons("['cutover_rules_incomplete']");
}

Test(gate, every_approver_must_approve_though_the_roles_are_filled) {
    set_rules("{" RELEASED_RULES ",'approvers':['test-a','test-b','test-c','test-d'],'github':{" GITHUB "}}");
    install(attestation_sign(&key, statement));
    assert_reasons("['adr_cosign_pending']");
}

Test(gate, version_1_covers_too_little_whatever_it_states) {
    install(signed_envelope_new(&key, "humanwork-sandbox cutover attestation v1", "attestationVersion", 1,
                                "statement", statement));
    assert_reasons("['attestation_covers_too_little']");

    Json *relabelled = signed_envelope_new(&key, "humanwork-sandbox cutover attestation v1",
                                           "attestationVersion", 2, "statement", statement);
    install(relabelled);
    assert_reasons("['attestation_altered','adr_cosign_pending']");
}
