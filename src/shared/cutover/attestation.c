#include "shared/cutover/attestation.h"

#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/cutover/gate.h"
#include "shared/protocol/names.h"

/* The signer's clock may be this far ahead of the host's. */
#define CLOCK_SKEW_SEC 300
#define APPROVALS_MAX 32
#define UTC_FORMAT "%Y-%m-%dT%H:%M:%SZ"

typedef struct Approval {
    const char *role, *approver, *reference;
} Approval;

typedef struct Statement {
    const char *decision;
    uint64_t issued_sec, expires_sec;
    const char *build_id, *manifest_hash;
    const Json *approvals;
    struct CiVerdict {
        const char *provider, *run, *commit, *conclusion;
        const Json *checks;
    } ci;
    struct SmokeVerdict {
        const char *hash, *status;
    } smoke;
} Statement;

typedef struct Envelope {
    uint64_t version;
    const char *key_id, *signature;
    const Json *statement;
} Envelope;

TimeText format_utc(uint64_t seconds) {
    TimeText out = { "" };
    time_t when = (time_t) seconds;
    struct tm parts;

    if (!gmtime_r(&when, &parts) || strftime(out.text, sizeof out.text, UTC_FORMAT, &parts) == 0)
        out.text[0] = '\0';
    return out;
}

static int field_utc(const Json *value, UNUSED const Field *field, void *target, Error *err) {
    const char *text = json_string(value);
    struct tm parts = { 0 };
    time_t seconds = text && strptime(text, UTC_FORMAT, &parts) ? timegm(&parts) : -1;

    /* Formatting the time again and comparing refuses the 30th of February, and any text after the time. */
    if (seconds < 0 || !streq(format_utc((uint64_t) seconds).text, text) || strlen(text) != value->length)
        return json_refuse(value, err, "must be a time such as 2030-01-31T12:00:00Z");
    *(uint64_t *) target = (uint64_t) seconds;
    return 0;
}

static int field_hash(const Json *value, const Field *field, void *target, Error *err) {
    if (!json_string(value) || !hash_is_valid(value->text))
        return json_refuse(value, err, "must be sha256: and 64 lowercase hex digits");
    return field_string(value, field, target, err);
}

static const Field rules_fields[] = {
    { "version", field_u64, offsetof(CutoverRules, version), FIELD_REQUIRED, 1, 1 },
    { "comment", field_comment },
    { "decision", field_id, offsetof(CutoverRules, decision), FIELD_REQUIRED },
    { "roles", field_strings, offsetof(CutoverRules, roles), FIELD_REQUIRED, 1, APPROVALS_MAX },
    { "ciProvider", field_id, offsetof(CutoverRules, ci_provider), FIELD_REQUIRED },
    { "ciChecks", field_strings, offsetof(CutoverRules, ci_checks), FIELD_REQUIRED, 1 },
    { "maxValidityDays", field_u64, offsetof(CutoverRules, max_validity_days), FIELD_REQUIRED, 1, 3660 },
    { 0 },
};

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

static const Field ci_fields[] = {
    { "provider", field_id, offsetof(struct CiVerdict, provider), FIELD_REQUIRED },
    { "run", field_string, offsetof(struct CiVerdict, run), FIELD_REQUIRED, 1, 1024 },
    { "commit", field_id, offsetof(struct CiVerdict, commit), FIELD_REQUIRED },
    { "conclusion", field_id, offsetof(struct CiVerdict, conclusion), FIELD_REQUIRED },
    { "checks", field_object, offsetof(struct CiVerdict, checks), FIELD_REQUIRED },
    { 0 },
};

static const Field smoke_fields[] = {
    { "hash", field_hash, offsetof(struct SmokeVerdict, hash), FIELD_REQUIRED },
    { "status", field_id, offsetof(struct SmokeVerdict, status), FIELD_REQUIRED },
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
    { 0 },
};

static const Field envelope_fields[] = {
    { "attestationVersion", field_u64, offsetof(Envelope, version), FIELD_REQUIRED, ATTESTATION_VERSION,
      ATTESTATION_VERSION },
    { "keyId", field_hash, offsetof(Envelope, key_id) },
    { "signature", field_string, offsetof(Envelope, signature) },
    { "statement", field_object, offsetof(Envelope, statement), FIELD_REQUIRED },
    { 0 },
};

int cutover_rules_load(const char *policy_dir, CutoverRules *ret, Error *err) {
    autofree char *path = xasprintf("%s/%s", policy_dir, CUTOVER_RULES_FILE);
    autodone(buf) Buf text = { .limit = ATTESTATION_MAX_BYTES };
    autoptr(json) Json *document = NULL;
    CutoverRules rules = { 0 };

    int r = file_read_at(AT_FDCWD, path, &text);
    if (r < 0)
        return fail(err, r, "read policy/%s", CUTOVER_RULES_FILE);
    r = json_parse(buf_string(&text), text.length, JSON_LIMITS_DEFAULT, &document, err);
    if (r >= 0)
        r = json_read_fields(document, rules_fields, &rules, err);
    if (r < 0)
        return fail_within(err, r, "policy/%s", CUTOVER_RULES_FILE);

    rules.document = move_ptr(&document);
    *ret = rules;
    return 0;
}

void cutover_rules_done(CutoverRules *rules) {
    json_free(move_ptr(&rules->document));
}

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
    return signed_envelope_new(key, ATTESTATION_PURPOSE, "attestationVersion", ATTESTATION_VERSION,
                               "statement", statement);
}

static bool judge_signature(const Envelope *envelope, const Keyring *trusted, Json *objections) {
    const PublicKey *key = keyring_find(trusted, envelope->key_id);

    if (!envelope->key_id || !envelope->signature || !*envelope->signature)
        objection_add(objections, "attestation_unsigned", "The attestation has no signature.");
    else if (!key)
        objection_add(objections, "attestation_key_untrusted", "The attestation's key, %s, is not in %s.",
                      envelope->key_id, TRUSTED_KEYS_FILE);
    else if (!signature_holds(key, ATTESTATION_PURPOSE, envelope->statement, envelope->signature))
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

static const char *approver_for(const Json *approvals, const char *role) {
    JSON_FOREACH (approval, approvals)
        if (streq(json_string(json_get(approval, "role")), role))
            return json_string(json_get(approval, "approver"));
    return NULL;
}

static void judge_approvals(const Statement *s, const CutoverRules *rules, Json *objections) {
    if (!streq(s->decision, rules->decision))
        objection_add(objections, REASON_COSIGN_PENDING, "The approvals are for %s, not %s.", s->decision,
                      rules->decision);

    for (size_t i = 0; i < rules->roles->count; i++) {
        const char *role = rules->roles->items[i]->text, *approver = approver_for(s->approvals, role);
        if (!approver)
            objection_add(objections, REASON_COSIGN_PENDING, "The approval of the role %s is missing.", role);

        for (size_t j = 0; approver && j < i; j++) {
            const char *other_role = rules->roles->items[j]->text;
            const char *other = approver_for(s->approvals, other_role);
            if (other && strcasecmp(approver, other) == 0)
                objection_add(objections, REASON_COSIGN_PENDING,
                              "The roles %s and %s have the same approver.", other_role, role);
        }
    }
}

static void judge_proofs(const Statement *s, const CutoverRules *rules, Json *objections) {
    if (!streq(s->ci.provider, rules->ci_provider))
        objection_add(objections, "ci_not_green", "The CI verdict is from %s, not %s.", s->ci.provider,
                      rules->ci_provider);
    if (!streq(s->ci.conclusion, "success"))
        objection_add(objections, "ci_not_green", "The CI run ended as %s.", s->ci.conclusion);
    JSON_FOREACH (check, rules->ci_checks)
        if (!streq(json_string(json_get(s->ci.checks, check->text)), "success"))
            objection_add(objections, "ci_not_green", "The CI job %s did not succeed.", check->text);

    if (!streq(s->smoke.status, "GO"))
        objection_add(objections, "host_smoke_not_go", "The host smoke said %s.", s->smoke.status);
}

static void judge_subject(const Statement *s, const Circumstances *c, Json *objections) {
    if (!streq(s->build_id, c->build_id->text))
        objection_add(objections, "attestation_for_another_build", "The attestation is for the build %s.",
                      s->build_id);
    if (!streq(s->manifest_hash, c->manifest_hash->text))
        objection_add(objections, "attestation_for_another_policy", "The attestation is for the policy %s.",
                      s->manifest_hash);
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
    judge_subject(&statement, circumstances, objections);
    judge_proofs(&statement, circumstances->rules, objections);
    return json_take(document, "statement");
}
