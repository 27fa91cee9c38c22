/* sandboxctl attest: signs the attestation that opens the cutover gate. It runs wherever the signing key is
 * kept. That need not be a sandbox host, because the smoke's artifact names the programs, the commit and the
 * policy. */

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandboxctl/command.h"
#include "sandboxctl/document.h"
#include "sandboxctl/github.h"
#include "shared/cutover/statement.h"

#define PAPER_MAX_BYTES (16 * MIB)
#define SEE_HELP "; see `sandboxctl attest --help`"

/* With --ci FILE the gate stays shut in any case, so these objections are only warnings. */
static const char *const warnings_for_a_file[] = {
    REASON_CI_NOT_VERIFIED,
    REASON_SMOKE_NOT_VERIFIED,
    REASON_RULES_INCOMPLETE,
    REASON_LAUNCHERS_ALLOWED,
    NULL,
};

typedef struct Signing {
    const Invocation *inv;
    uint64_t now_sec;
    CutoverRules rules;
    SigningKey key;
    Json *smoke, *statement;
} Signing;

static void signing_done(Signing *s) {
    cutover_rules_done(&s->rules);
    signing_key_done(&s->key);
    json_free(s->smoke);
    json_free(s->statement);
}

static int check_options(const Invocation *inv, Error *err) {
    static const char *const required[] = { "key", "smoke", "approvals" };

    for (size_t i = 0; i < ELEMENTS(required); i++)
        if (!option_given(inv, required[i]))
            return refuse(err, -EINVAL, "--%s is missing" SEE_HELP, required[i]);
    if (option_given(inv, "ci-run") == option_given(inv, "ci"))
        return refuse(err, -EINVAL, "give either --ci-run or --ci" SEE_HELP);
    if (option_given(inv, "ci-run") && !option_given(inv, "receipt-key"))
        return refuse(err, -EINVAL, "--receipt-key is missing" SEE_HELP);
    return 0;
}

static int start_statement(Signing *s, Error *err) {
    uint64_t days = s->rules.max_validity_days;

    int r = option_u64(s->inv, "days", &days, err);
    if (r < 0)
        return r;
    if (days < 1 || days > s->rules.max_validity_days)
        return refuse(err, -EINVAL, "--days must be from 1 to %ju", (uintmax_t) s->rules.max_validity_days);
    s->statement = statement_new(&s->rules, s->now_sec, days);
    return 0;
}

static int add_smoke(Signing *s, Error *err) {
    const char *path = option_value(s->inv, "smoke", NULL);
    const char *key_path = option_value(s->inv, "receipt-key", NULL);
    autodone(keyring) Keyring host_keys = { 0 };

    int r = key_path ? keyring_add_file(&host_keys, key_path, err) : 0;
    if (r >= 0)
        r = document_read(path, PAPER_MAX_BYTES, &s->smoke, err);
    if (r < 0)
        return r;
    r = statement_add_smoke(s->statement, s->smoke, &host_keys, err);
    if (r < 0)
        return fail_within(err, r, "%s", path);

    /* Otherwise the signer's copy could name other approvers, or another address for GitHub. */
    if (!streq(json_string(json_get(s->statement, "cutoverRulesHash")), s->rules.hash.text))
        return refuse(err, -EINVAL,
                      "the smoke's host has another policy/%s than this machine; sign with its version",
                      CUTOVER_RULES_FILE);
    return 0;
}

static int add_approvals(Signing *s, Error *err) {
    const char *path = option_value(s->inv, "approvals", NULL);
    autoptr(json) Json *approvals = NULL;

    int r = document_read(path, PAPER_MAX_BYTES, &approvals, err);
    if (r < 0)
        return r;
    r = statement_add_approvals(s->statement, approvals, err);
    return r < 0 ? fail_within(err, r, "%s", path) : 0;
}

static int add_ci_file(Signing *s, Error *err) {
    const char *path = option_value(s->inv, "ci", NULL);
    autoptr(json) Json *paper = NULL;

    int r = document_read(path, PAPER_MAX_BYTES, &paper, err);
    if (r < 0)
        return r;
    r = statement_add_ci_file(s->statement, &s->rules, paper, err);
    return r < 0 ? fail_within(err, r, "%s", path) : 0;
}

static int add_ci_run(Signing *s, Error *err) {
    autoptr(json) Json *run = NULL, *jobs = NULL;
    uint64_t id = 0;

    int r = option_u64(s->inv, "ci-run", &id, err);
    if (r < 0)
        return r;
    if (!s->rules.github.api_url)
        return refuse(err, -EINVAL,
                      "--ci-run needs \"github\" in policy/%s, with apiUrl, repository and workflow",
                      CUTOVER_RULES_FILE);

    r = github_read_run(&s->rules.github, id, &run, &jobs, err);
    if (r >= 0)
        r = statement_add_ci_run(s->statement, &s->rules, run, jobs, err);
    return r < 0 ? fail_within(err, r, "CI run %ju", (uintmax_t) id) : 0;
}

/* Judges the attestation as the smoke's host will, so that the signer learns of each objection at once. */
static int rehearse(const Signing *s, const char *text, Error *err) {
    autodone(keyring) Keyring trusted = { 0 };
    autoptr(json) Json *objections = json_new_array();
    Circumstances circumstances = { &s->rules, &trusted, smoke_subject(s->smoke), s->now_sec };
    bool from_file = option_given(s->inv, "ci"), refused = false;

    if (strlen(text) >= ATTESTATION_MAX_BYTES)
        return refuse(err, -EFBIG, "the attestation would be larger than the 64 KiB that a host reads");
    keyring_add(&trusted, &s->key.public);
    json_free(attestation_judge(text, strlen(text), &circumstances, objections));

    JSON_FOREACH (objection, objections) {
        const char *reason = json_string(json_get(objection, "reason"));
        log_warning("%s: %s", reason, json_string(json_get(objection, "detail")));
        refused |= !from_file || !list_find(warnings_for_a_file, reason);
    }
    if (refused)
        return refuse(err, -EINVAL, "the gate would refuse this, so nothing was attested");
    if (from_file)
        log_warning("this attestation will not open the gate; use --ci-run for one that does");
    return 0;
}

static int run_attest(const Invocation *inv, Error *err) {
    autodone(signing) Signing s = { inv, clock_usec(CLOCK_REALTIME) / USEC_PER_SEC };

    int r = check_options(inv, err);
    if (r >= 0)
        r = cutover_rules_load(inv->settings.policy_dir, &s.rules, err);
    if (r >= 0)
        r = signing_key_read(AT_FDCWD, option_value(inv, "key", NULL), &s.key, err);
    if (r >= 0)
        r = start_statement(&s, err);
    if (r >= 0)
        r = add_smoke(&s, err);
    if (r >= 0)
        r = add_approvals(&s, err);
    if (r >= 0)
        r = option_given(inv, "ci") ? add_ci_file(&s, err) : add_ci_run(&s, err);
    if (r < 0)
        return r;

    autoptr(json) Json *attestation = attestation_sign(&s.key, s.statement);
    autofree char *text = json_to_string(attestation, JSON_PRETTY);
    r = rehearse(&s, text, err);
    if (r < 0)
        return r;
    puts(text);
    return EXIT_SUCCESS;
}

static const Option attest_options[] = {
    { "key", "FILE", "the Ed25519 private key (PEM), whose public key hosts have in " TRUSTED_KEYS_FILE },
    { "smoke", "FILE", "the artifact that humanwork-sandbox-smoke wrote on an eligible host" },
    { "receipt-key", "FILE", "that host's receipt.pub, against which the smoke's receipts are checked" },
    { "ci-run", "ID",
      "the workflow run to ask GitHub about; a token is taken from GH_TOKEN or GITHUB_TOKEN" },
    { "ci", "FILE", "the output of `gh run view ID --json conclusion,headSha,jobs,url`; it opens no gate" },
    { "approvals", "FILE", "a JSON array with role, approver and reference for each required approver" },
    { "days", "N", "how long it lasts; by default the longest that the policy allows" },
    { 0 },
};

DEFINE_COMMAND(attest, .name = "attest",
               .summary = "Sign and print the " ATTESTATION_FILE " that lets a build serve production",
               .options = attest_options, .run = run_attest)
