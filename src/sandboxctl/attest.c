/* sandboxctl attest: signs the attestation that opens the cutover gate. It runs wherever the signing key is
 * kept. That need not be a sandbox host, because the report of hostsmoke/run names the build and the
 * policy. */

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandboxctl/command.h"
#include "sandboxctl/document.h"
#include "shared/cutover/gate.h"
#include "shared/cutover/statement.h"

#define PAPER_MAX_BYTES (16 * MIB)

static int add_approvals(Json *statement, const Json *approvals, Error *err) {
    if (!json_is(approvals, JSON_ARRAY))
        return refuse(err, -EINVAL, "expected an array of objects with role, approver and reference");
    json_set(statement, "approvals", json_copy(approvals));
    return 0;
}

static const struct {
    const char *option;
    int (*add)(Json *statement, const Json *paper, Error *err);
} papers[] = {
    { "smoke", statement_add_smoke },
    { "ci", statement_add_github_run },
    { "approvals", add_approvals },
};

static int add_papers(const Invocation *inv, Json *statement, Error *err) {
    for (size_t i = 0; i < ELEMENTS(papers); i++) {
        const char *path = option_value(inv, papers[i].option, NULL);
        autoptr(json) Json *paper = NULL;

        if (!path)
            return refuse(err, -EINVAL, "--%s is missing; see `sandboxctl attest --help`", papers[i].option);
        int r = document_read(path, PAPER_MAX_BYTES, &paper, err);
        if (r < 0)
            return r;
        r = papers[i].add(statement, paper, err);
        if (r < 0)
            return fail_within(err, r, "%s", path);
    }
    return 0;
}

static Hash hash_field(const Json *statement, const char *key) {
    const char *text = json_string(json_get(statement, key));
    Hash hash = { "" };

    if (text && hash_is_valid(text))
        memcpy(hash.text, text, sizeof hash.text);
    return hash;
}

/* Checks the attestation as a host will, so that we never print one that the gate would refuse. */
static int rehearse(const char *text, const Json *statement, const CutoverRules *rules, const PublicKey *key,
                    uint64_t now_sec, Error *err) {
    autodone(keyring) Keyring trusted = { 0 };
    autoptr(json) Json *objections = json_new_array();
    Hash build_id = hash_field(statement, "supervisorBuildId");
    Hash manifest_hash = hash_field(statement, "operationManifestHash");

    if (strlen(text) >= ATTESTATION_MAX_BYTES)
        return refuse(err, -EFBIG, "the attestation would be larger than the 64 KiB that a host reads");
    keyring_add(&trusted, key);
    json_free(attestation_judge(text, strlen(text),
                                &(Circumstances){ rules, &trusted, &build_id, &manifest_hash, now_sec },
                                objections));
    JSON_FOREACH (objection, objections)
        log_error("%s: %s", json_string(json_get(objection, "reason")),
                  json_string(json_get(objection, "detail")));
    return objections->count > 0 ? refuse(err, -EINVAL, "the gate would refuse this, so nothing was attested")
                                 : 0;
}

static int run_attest(const Invocation *inv, Error *err) {
    autodone(cutover_rules) CutoverRules rules = { 0 };
    autodone(signing_key) SigningKey key = { 0 };
    uint64_t now_sec = clock_usec(CLOCK_REALTIME) / USEC_PER_SEC;

    if (!option_given(inv, "key"))
        return refuse(err, -EINVAL, "--key is missing; see `sandboxctl attest --help`");
    int r = cutover_rules_load(inv->settings.policy_dir, &rules, err);
    if (r < 0)
        return r;
    uint64_t days = rules.max_validity_days;
    r = option_u64(inv, "days", &days, err);
    if (r < 0)
        return r;
    if (days < 1 || days > rules.max_validity_days)
        return refuse(err, -EINVAL, "--days must be from 1 to %ju", (uintmax_t) rules.max_validity_days);

    autoptr(json) Json *statement = statement_new(&rules, now_sec, days);
    r = add_papers(inv, statement, err);
    if (r >= 0)
        r = signing_key_read(AT_FDCWD, option_value(inv, "key", NULL), &key, err);
    if (r < 0)
        return r;

    autoptr(json) Json *attestation = attestation_sign(&key, statement);
    autofree char *text = json_to_string(attestation, JSON_PRETTY);
    r = rehearse(text, statement, &rules, &key.public, now_sec, err);
    if (r < 0)
        return r;
    puts(text);
    return EXIT_SUCCESS;
}

static const Option attest_options[] = {
    { "key", "FILE", "the Ed25519 private key (PEM), whose public key hosts have in " TRUSTED_KEYS_FILE },
    { "smoke", "FILE", "the artifact that hostsmoke/run wrote on an eligible host" },
    { "ci", "FILE", "the output of `gh run view ID --json conclusion,headSha,jobs,url`" },
    { "approvals", "FILE", "a JSON array with role, approver and reference for each required role" },
    { "days", "N", "how long it lasts; by default the longest that the policy allows" },
    { 0 },
};

DEFINE_COMMAND(attest, .name = "attest",
               .summary = "Sign and print the " ATTESTATION_FILE " that lets a build serve production",
               .options = attest_options, .run = run_attest)
