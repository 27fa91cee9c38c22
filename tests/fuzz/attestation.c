/* Attestations, key files, and the papers that `sandboxctl attest` reads. */
/* Links: attestation */

#include <assert.h>

#include "fuzz.h"
#include "shared/cutover/statement.h"
#include "shared/evidence/canonical.h"

/* The day after the seeds were issued. */
#define NOW_SEC UINT64_C(1893542400)

static CutoverRules rules;
static SigningKey key;
static Keyring trusted;
static Hash hash;
static Circumstances circumstances = { &rules, &trusted, { hash.text, "abc", hash.text }, NOW_SEC };

static const Json *parse(const char *text) {
    Json *json = NULL;
    if (json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &json, NULL) < 0)
        abort();
    return json;
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    if (cutover_rules_load(SOURCE_DIR "/policy", &rules, NULL) < 0 || signing_key_generate(&key, NULL) < 0)
        abort();
    keyring_add(&trusted, &key.public);
    hash = rules.hash = hash_bytes("", 0);
    rules.approvers = parse("[\"test-architecture\",\"test-operations\",\"test-security\"]");
    rules.github = (GithubRules){ "https://github.invalid", "test/test", "tests.yml" };

    Json *programs = json_new_object();
    json_set(programs, "bwrap", json_new_hash(&hash));
    circumstances.subject.programs = programs;
    return 0;
}

/* No input can hold a signature by a key that was made a moment ago, so it is signed here, to reach the
 * checks behind the signature. */
static void judge_signed(const Json *statement) {
    autoptr(json) Json *attestation = attestation_sign(&key, statement);
    autofree char *text = json_to_string(attestation, JSON_COMPACT);
    autoptr(json) Json *objections = json_new_array();
    autoptr(json) Json *believed = attestation_judge(text, strlen(text), &circumstances, objections);

    if (objections->count > 0)
        return;
    assert(streq(json_string(json_get(believed, "supervisorBuildId")), hash.text));
    assert(json_equal(json_get(believed, "programs"), circumstances.subject.programs));
    assert(streq(json_string(json_find(believed, "ci.source")), CI_SOURCE_API));
    assert(streq(json_string(json_find(believed, "smoke.status")), "GO"));
    assert(json_get(believed, "approvals")->count >= rules.roles->count);
    assert(strcmp(json_string(json_get(believed, "expiresAt")), format_utc(NOW_SEC).text) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    autoptr(json) Json *objections = json_new_array();
    autoptr(json) Json *believed = attestation_judge((const char *) data, size, &circumstances, objections);
    assert(!believed && objections->count > 0);

    autodone(keyring) Keyring ring = { 0 };
    int r = keyring_add_pem(&ring, (const char *) data, size, NULL);
    assert((r >= 0) == (ring.count > 0));

    autoptr(json) Json *document = NULL;
    if (json_parse(data, size, JSON_LIMITS_DEFAULT, &document, NULL) < 0)
        return 0;
    if (json_get(document, "statement"))
        judge_signed(json_get(document, "statement"));

    autoptr(json) Json *statement = statement_new(&rules, NOW_SEC, 1);
    (void) statement_add_ci_file(statement, &rules, document, NULL);
    (void) statement_add_ci_run(statement, &rules, document, json_get(document, "jobs"), NULL);

    /* A smoke is given its hash here, to reach the checks behind it. */
    if (!json_is(document, JSON_OBJECT))
        return 0;
    autoptr(json) Json *smoke = json_copy_normalized(document);
    json_free(json_take(smoke, "hash"));
    Hash seal = json_hash(smoke);
    json_set(smoke, "hash", json_new_hash(&seal));
    (void) statement_add_smoke(statement, smoke, &(Keyring){ 0 }, NULL);
    assert(statement_add_smoke(statement, smoke, &trusted, NULL) < 0);
    return 0;
}
