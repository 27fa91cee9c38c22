#include "shared/cutover/attestation.h"

#include "base/alloc.h"
#include "shared/protocol/names.h"

/* The version is part of what is signed, so that a statement cannot be passed off as one of another. */
static const char *const purposes[ATTESTATION_VERSION + 1] = {
    [1] = "humanwork-sandbox cutover attestation v1",
    [2] = "humanwork-sandbox cutover attestation v2",
};

typedef struct Approval {
    const char *role, *approver, *reference;
} Approval;

typedef struct Statement {
    const char *decision;
    uint64_t issued_sec, expires_sec;
    const char *build_id, *commit, *manifest_hash, *rules_hash;
    const Json *programs, *approvals;
    struct CiVerdict {
        const char *provider, *run, *commit, *conclusion;
        const Json *checks;
        const char *source;
        GithubRules github;
        uint64_t attempt;
    } ci;
    struct SmokeVerdict {
        const char *hash, *status, *receipt_key_id;
        uint64_t started_sec;
    } smoke;
} Statement;

typedef struct Envelope {
    uint64_t version;
    const char *key_id, *signature;
    const Json *statement;
} Envelope;

static int field_hash(const Json *value, const Field *field, void *target, Error *err) {
    if (!json_string(value) || !hash_is_valid(value->text))
        return json_refuse(value, err, "must be sha256: and 64 lowercase hex digits");
    return field_string(value, field, target, err);
}

static int field_programs(const Json *value, const Field *field, void *target, Error *err) {
    int r = field_object(value, field, target, err);
    for (size_t i = 0; r >= 0 && i < value->count; i++)
        r = field_hash(value->items[i], field, &(const char *){ NULL }, err);
    return r;
}

static const Field approval_fields[] = {
    { "role", field_id, offsetof(Approval, role), FIELD_REQUIRED },
    { "approver", field_string, offsetof(Approval, approver), FIELD_REQUIRED, 1, 256 },
    { "reference", field_string, offsetof(Approval, reference), FIELD_REQUIRED, 1, 1024 },
    { 0 },
};

static int field_approvals(const Json *value, const Field *field, void *target, Error *err) {
    int r = field_array(value, field, target, err);
    for (size_t i = 0; r >= 0 && i < value->count; i++)
        r = json_read_fields(value->items[i], approval_fields, &(Approval){ 0 }, err);
    return r;
}

/* In the next three tables, the optional rows are those that version 2 added. A statement that lacks one is
 * well formed, but it fails the check that needs the field. */

static const Field ci_fields[] = {
    { "provider", field_id, offsetof(struct CiVerdict, provider), FIELD_REQUIRED },
    { "run", field_string, offsetof(struct CiVerdict, run), FIELD_REQUIRED, 1, 1024 },
    { "commit", field_id, offsetof(struct CiVerdict, commit), FIELD_REQUIRED },
    { "conclusion", field_id, offsetof(struct CiVerdict, conclusion), FIELD_REQUIRED },
    { "checks", field_object, offsetof(struct CiVerdict, checks), FIELD_REQUIRED },
    { "source", field_id, offsetof(struct CiVerdict, source) },
    { "apiUrl", field_string, offsetof(struct CiVerdict, github.api_url) },
    { "repository", field_string, offsetof(struct CiVerdict, github.repository) },
    { "workflow", field_string, offsetof(struct CiVerdict, github.workflow) },
    { "attempt", field_u64, offsetof(struct CiVerdict, attempt) },
    { 0 },
};

static const Field smoke_fields[] = {
    { "hash", field_hash, offsetof(struct SmokeVerdict, hash), FIELD_REQUIRED },
    { "status", field_id, offsetof(struct SmokeVerdict, status), FIELD_REQUIRED },
    { "startedAt", field_utc, offsetof(struct SmokeVerdict, started_sec) },
    { "receiptKeyId", field_hash, offsetof(struct SmokeVerdict, receipt_key_id) },
    { 0 },
};

static const Field statement_fields[] = {
    { "decision", field_id, offsetof(Statement, decision), FIELD_REQUIRED },
    { "issuedAt", field_utc, offsetof(Statement, issued_sec), FIELD_REQUIRED },
    { "expiresAt", field_utc, offsetof(Statement, expires_sec), FIELD_REQUIRED },
    { "supervisorBuildId", field_hash, offsetof(Statement, build_id), FIELD_REQUIRED },
    { "operationManifestHash", field_hash, offsetof(Statement, manifest_hash), FIELD_REQUIRED },
    { "approvals", field_approvals, offsetof(Statement, approvals), FIELD_REQUIRED, 0, APPROVALS_MAX },
    { "ci", field_struct, offsetof(Statement, ci), FIELD_REQUIRED, .detail = ci_fields },
    { "smoke", field_struct, offsetof(Statement, smoke), FIELD_REQUIRED, .detail = smoke_fields },
    { "commit", field_id, offsetof(Statement, commit) },
    { "programs", field_programs, offsetof(Statement, programs) },
    { "cutoverRulesHash", field_hash, offsetof(Statement, rules_hash) },
    { 0 },
};

static const Field envelope_fields[] = {
    { "attestationVersion", field_u64, offsetof(Envelope, version), FIELD_REQUIRED, 1, ATTESTATION_VERSION },
    { "keyId", field_hash, offsetof(Envelope, key_id) },
    { "signature", field_string, offsetof(Envelope, signature) },
    { "statement", field_object, offsetof(Envelope, statement), FIELD_REQUIRED },
    { 0 },
};

void objection_add(Json *objections, const char *reason, const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *detail = xvasprintf(format, args);
    va_end(args);

    Json *objection = json_append(objections, json_new_object());
    json_set_string(objection, "reason", reason);
    json_set_string(objection, "detail", detail);
}

Json *attestation_sign(const SigningKey *key, const Json *statement) {
    return signed_envelope_new(key, purposes[ATTESTATION_VERSION], "attestationVersion", ATTESTATION_VERSION,
                               "statement", statement);
}

static bool judge_signature(const Envelope *envelope, const Keyring *trusted, Json *objections) {
    const PublicKey *key = keyring_find(trusted, envelope->key_id);

    if (!envelope->key_id || !envelope->signature || !*envelope->signature)
        objection_add(objections, "attestation_unsigned", "The attestation has no signature.");
    else if (!key)
        objection_add(objections, "attestation_key_untrusted", "The attestation's key, %s, is not in %s.",
                      envelope->key_id, TRUSTED_KEYS_FILE);
    else if (!signature_holds(key, purposes[envelope->version], envelope->statement, envelope->signature))
        objection_add(objections, "attestation_altered", "The attestation was changed after it was signed.");
    else
        return true;
    return false;
}

static void judge_period(const Statement *s, const Circumstances *c, Json *objections) {
    if (s->expires_sec <= c->now_sec)
        objection_add(objections, "attestation_expired", "The attestation expired at %s.",
                      format_utc(s->expires_sec).text);
    else if (s->issued_sec > c->now_sec + CLOCK_SKEW_SEC)
        objection_add(objections, "attestation_not_yet_valid",
                      "The attestation is dated %s; check this host's clock.",
                      format_utc(s->issued_sec).text);
    else if (s->expires_sec > s->issued_sec + c->rules->max_validity_days * SECONDS_PER_DAY)
        objection_add(objections, "attestation_period_too_long", "An attestation may last %ju days at most.",
                      (uintmax_t) c->rules->max_validity_days);
}

/* Finds the first approval that has this value under this key, and returns its approver. */
static const char *approver_with(const Json *approvals, const char *key, const char *value) {
    JSON_FOREACH (approval, approvals)
        if (streq(json_string(json_get(approval, key)), value))
            return json_string(json_get(approval, "approver"));
    return NULL;
}

static void judge_roles(const Statement *s, const CutoverRules *rules, Json *objections) {
    for (size_t i = 0; i < rules->roles->count; i++) {
        const char *role = rules->roles->items[i]->text;
        const char *approver = approver_with(s->approvals, "role", role);
        if (!approver)
            objection_add(objections, REASON_COSIGN_PENDING, "The approval of the role %s is missing.", role);

        for (size_t j = 0; approver && j < i; j++) {
            const char *other_role = rules->roles->items[j]->text;
            const char *other = approver_with(s->approvals, "role", other_role);
            if (other && strcasecmp(approver, other) == 0)
                objection_add(objections, REASON_COSIGN_PENDING,
                              "The roles %s and %s have the same approver.", other_role, role);
        }
    }
}

static void judge_approvals(const Statement *s, const CutoverRules *rules, Json *objections) {
    if (!streq(s->decision, rules->decision))
        objection_add(objections, REASON_COSIGN_PENDING, "The approvals are for %s, not %s.", s->decision,
                      rules->decision);
    judge_roles(s, rules, objections);

    JSON_FOREACH (name, rules->approvers)
        if (!approver_with(s->approvals, "approver", name->text))
            objection_add(objections, REASON_COSIGN_PENDING, "The approval of %s is missing.", name->text);
    JSON_FOREACH (approval, s->approvals) {
        const char *name = json_string(json_get(approval, "approver"));
        if (rules->approvers && !json_has_string(rules->approvers, name))
            objection_add(objections, REASON_COSIGN_PENDING, "%s is not an approver that the policy names.",
                          name);
    }
}

static const char *or_none(const char *text) {
    return text ? text : "(none)";
}

static void judge_programs(const Json *attested, const Json *found, Json *objections) {
    static const char reason[] = "attestation_for_another_build";

    JSON_FOREACH (program, attested) {
        const Json *hash = json_get(found, program->key);
        if (!streq(json_string(hash), program->text))
            objection_add(objections, reason, "The program %s %s.", program->key,
                          json_string(hash) ? "is not the attested one" : "is missing or cannot be read");
    }
    JSON_FOREACH (program, found)
        if (!json_get(attested, program->key))
            objection_add(objections, reason, "The program %s is not in the attestation.", program->key);
}

static void judge_subject(const Statement *s, const Circumstances *c, Json *objections) {
    if (!streq(s->build_id, c->subject.build_id))
        objection_add(objections, "attestation_for_another_build", "The attestation is for the build %s.",
                      s->build_id);
    if (!streq(s->commit, c->subject.commit))
        objection_add(objections, "attestation_for_another_build", "The attestation is for the commit %s.",
                      s->commit);
    judge_programs(s->programs, c->subject.programs, objections);

    if (!streq(s->manifest_hash, c->subject.manifest_hash))
        objection_add(objections, "attestation_for_another_policy", "The attestation is for the policy %s.",
                      s->manifest_hash);
    if (!streq(s->rules_hash, c->rules->hash.text))
        objection_add(objections, "attestation_for_another_policy",
                      "The attestation is for a policy/" CUTOVER_RULES_FILE " with the hash %s.",
                      s->rules_hash);
}

static void judge_ci(const Statement *s, const CutoverRules *rules, Json *objections) {
    const GithubRules *asked = &s->ci.github, *wanted = &rules->github;

    if (!streq(s->ci.provider, rules->ci_provider))
        objection_add(objections, "ci_not_green", "The CI verdict is from %s, not %s.", s->ci.provider,
                      rules->ci_provider);
    if (!streq(s->ci.conclusion, "success"))
        objection_add(objections, "ci_not_green", "The CI run ended as %s.", s->ci.conclusion);
    JSON_FOREACH (check, rules->ci_checks) {
        const char *conclusion = json_string(json_get(s->ci.checks, check->text));
        if (!streq(conclusion, "success"))
            objection_add(objections, "ci_not_green", "The CI job %s did not succeed: %s.", check->text,
                          conclusion ? conclusion : "it has no conclusion in the run");
    }
    if (!streq(s->ci.commit, s->commit))
        objection_add(objections, "ci_for_another_commit", "CI tested the commit %s, but the build is of %s.",
                      s->ci.commit, s->commit);

    if (!streq(s->ci.source, CI_SOURCE_API))
        objection_add(objections, REASON_CI_NOT_VERIFIED,
                      "The CI verdict came from a file, not from GitHub.");
    else if (!streq(asked->api_url, wanted->api_url) || !streq(asked->repository, wanted->repository) ||
             !streq(asked->workflow, wanted->workflow))
        objection_add(objections, REASON_CI_NOT_VERIFIED,
                      "The CI verdict is for %s of %s at %s, which is not what the policy names.",
                      or_none(asked->workflow), or_none(asked->repository), or_none(asked->api_url));
}

static void judge_smoke(const Statement *s, const CutoverRules *rules, Json *objections) {
    if (!streq(s->smoke.status, "GO"))
        objection_add(objections, "host_smoke_not_go", "The host smoke said %s.", s->smoke.status);
    if (!s->smoke.receipt_key_id)
        objection_add(objections, REASON_SMOKE_NOT_VERIFIED,
                      "The smoke's receipts were not checked against its host's key.");

    if (s->smoke.started_sec + rules->max_smoke_age_days * SECONDS_PER_DAY < s->issued_sec ||
        s->smoke.started_sec > s->issued_sec + CLOCK_SKEW_SEC)
        objection_add(objections, "host_smoke_not_recent",
                      "The smoke began at %s, which is not within the %ju days before the signing.",
                      format_utc(s->smoke.started_sec).text, (uintmax_t) rules->max_smoke_age_days);
}

/* No statement makes up for these. */
static void judge_policy(const Circumstances *c, Json *objections) {
    if (!c->rules->approvers || !c->rules->github.api_url)
        objection_add(objections, REASON_RULES_INCOMPLETE,
                      "policy/" CUTOVER_RULES_FILE " needs the fields \"approvers\" and \"github\".");
    if (c->subject.launchers)
        objection_add(objections, REASON_LAUNCHERS_ALLOWED,
                      "The manifest allows launchers such as env; give it \"launchers\": false.");
}

static Json *object_to_form(Json *objections, const Error *err) {
    objection_add(objections, "attestation_malformed", "The attestation cannot be read: %s.", err->message);
    return NULL;
}

Json *attestation_judge(const char *data, size_t length, const Circumstances *circumstances,
                        Json *objections) {
    autoptr(json) Json *document = NULL;
    Envelope envelope = { 0 };
    Statement statement = { 0 };
    Error err;

    if (json_parse(data, length, JSON_LIMITS_DEFAULT, &document, &err) < 0 ||
        json_read_fields(document, envelope_fields, &envelope, &err) < 0 ||
        json_read_fields(envelope.statement, statement_fields, &statement, &err) < 0)
        return object_to_form(objections, &err);
    if (!judge_signature(&envelope, circumstances->trusted, objections))
        return NULL;

    judge_approvals(&statement, circumstances->rules, objections);
    judge_period(&statement, circumstances, objections);
    if (envelope.version < ATTESTATION_VERSION || !statement.commit || !statement.programs ||
        !statement.rules_hash)
        objection_add(objections, "attestation_covers_too_little",
                      "The attestation does not bind every program and the commit; make a new one.");
    else {
        judge_subject(&statement, circumstances, objections);
        judge_ci(&statement, circumstances->rules, objections);
        judge_smoke(&statement, circumstances->rules, objections);
    }
    judge_policy(circumstances, objections);
    return json_take(document, "statement");
}
