/* Attestations, key files, and the papers that `sandboxctl attest` reads. */
/* Links: cutover */

#include <assert.h>

#include "fuzz.h"
#include "shared/cutover/statement.h"

/* The day after the seeds were issued. */
#define NOW_SEC UINT64_C(1893542400)

static CutoverRules rules;
static SigningKey key;
static Keyring trusted;
static Hash subject;
static const Circumstances circumstances = { &rules, &trusted, &subject, &subject, NOW_SEC };

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv) {
    if (cutover_rules_load(SOURCE_DIR "/policy", &rules, NULL) < 0 || signing_key_generate(&key, NULL) < 0)
        abort();
    keyring_add(&trusted, &key.public);
    subject = hash_bytes("", 0);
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
    assert(streq(json_string(json_get(believed, "supervisorBuildId")), subject.text));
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
    (void) statement_add_smoke(statement, document, NULL);
    (void) statement_add_github_run(statement, document, NULL);
    return 0;
}
