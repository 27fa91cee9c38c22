#include "shared/cutover/rules.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/names.h"

#define RULES_MAX_BYTES (64 * KIB)
#define DAYS_MAX 3660
#define SMOKE_AGE_DEFAULT_DAYS 7

#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "_.-"

bool url_is_loopback_http(const char *url) {
    const char *port = startswith(url, "http://127.0.0.1:");
    const char *rest = port ? port + strspn(port, DIGITS) : NULL;
    return rest != port && (*rest == '\0' || *rest == '/');
}

/* The signer's token goes to this address, so it must not cross a network in the clear. */
static int field_api_url(const Json *value, const Field *field, void *target, Error *err) {
    int r = field_string(value, field, target, err);
    if (r < 0)
        return r;

    const char *url = value->text;
    if (!(startswith(url, "https://") || url_is_loopback_http(url)) || endswith(url, "/") ||
        strspn(url, NAME_CHARACTERS ":/") != value->length)
        return json_refuse(value, err,
                           "must be an address such as https://api.github.com, with no final slash");
    return 0;
}

static int field_repository(const Json *value, const Field *field, void *target, Error *err) {
    int r = field_string(value, field, target, err);
    if (r < 0)
        return r;

    const char *slash = value->text + strspn(value->text, NAME_CHARACTERS);
    if (slash == value->text || *slash != '/' || !slash[1] || slash[1 + strspn(slash + 1, NAME_CHARACTERS)])
        return json_refuse(value, err, "must be OWNER/NAME");
    return 0;
}

static const Field github_fields[] = {
    { "apiUrl", field_api_url, offsetof(GithubRules, api_url), FIELD_REQUIRED, 1, 256 },
    { "repository", field_repository, offsetof(GithubRules, repository), FIELD_REQUIRED, 1, 256 },
    { "workflow", field_string, offsetof(GithubRules, workflow), FIELD_REQUIRED, 1, 256 },
    { 0 },
};

static const Field rules_fields[] = {
    { "version", field_u64, offsetof(CutoverRules, version), FIELD_REQUIRED, 1, 1 },
    { "comment", field_comment },
    { "decision", field_id, offsetof(CutoverRules, decision), FIELD_REQUIRED },
    { "roles", field_strings, offsetof(CutoverRules, roles), FIELD_REQUIRED, 1, APPROVALS_MAX },
    { "approvers", field_strings, offsetof(CutoverRules, approvers), 0, 1, APPROVALS_MAX },
    { "ciProvider", field_id, offsetof(CutoverRules, ci_provider), FIELD_REQUIRED },
    { "ciChecks", field_strings, offsetof(CutoverRules, ci_checks), FIELD_REQUIRED, 1 },
    { "github", field_struct, offsetof(CutoverRules, github), .detail = github_fields },
    { "maxValidityDays", field_u64, offsetof(CutoverRules, max_validity_days), FIELD_REQUIRED, 1, DAYS_MAX },
    { "maxSmokeAgeDays", field_u64, offsetof(CutoverRules, max_smoke_age_days), 0, 1, DAYS_MAX },
    { 0 },
};

int cutover_rules_load(const char *policy_dir, CutoverRules *ret, Error *err) {
    autofree char *path = xasprintf("%s/%s", policy_dir, CUTOVER_RULES_FILE);
    autodone(buf) Buf text = { .limit = RULES_MAX_BYTES };
    autoptr(json) Json *document = NULL;
    CutoverRules rules = { .max_smoke_age_days = SMOKE_AGE_DEFAULT_DAYS };

    int r = file_read_at(AT_FDCWD, path, &text);
    if (r < 0)
        return fail(err, r == -ENOBUFS ? -EFBIG : r, "read policy/%s", CUTOVER_RULES_FILE);
    r = json_parse(buf_string(&text), text.length, JSON_LIMITS_DEFAULT, &document, err);
    if (r >= 0)
        r = json_read_fields(document, rules_fields, &rules, err);
    if (r < 0)
        return fail_within(err, r, "policy/%s", CUTOVER_RULES_FILE);

    rules.document = move_ptr(&document);
    rules.hash = hash_bytes(text.data, text.length);
    *ret = rules;
    return 0;
}

void cutover_rules_done(CutoverRules *rules) {
    json_free(move_ptr(&rules->document));
}
