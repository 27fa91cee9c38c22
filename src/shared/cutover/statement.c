#include "shared/cutover/statement.h"

#include "shared/evidence/canonical.h"
#include "shared/protocol/result.h"

Json *statement_new(const CutoverRules *rules, uint64_t now_sec, uint64_t days) {
    Json *statement = json_new_object();

    json_set_string(statement, "decision", rules->decision);
    json_set_string(statement, "issuedAt", format_utc(now_sec).text);
    json_set_string(statement, "expiresAt", format_utc(now_sec + days * SECONDS_PER_DAY).text);
    return statement;
}

static bool is_go(const Json *object) {
    return streq(json_string(json_get(object, "status")), "GO");
}

int statement_add_smoke(Json *statement, const Json *artifact, Error *err) {
    if (json_u64_or(json_get(artifact, "smokeVersion"), 0) != SMOKE_VERSION)
        return refuse(err, -EINVAL, "this is not an artifact of hostsmoke/run, of version %d", SMOKE_VERSION);

    autoptr(json) Json *body = json_copy_normalized(artifact);
    autoptr(json) Json *stated_hash = json_take(body, "hash");
    Hash hash = json_hash(body);
    if (!streq(json_string(stated_hash), hash.text))
        return refuse(err, -EINVAL, "the artifact does not match its hash: it was changed after the smoke");

    const Json *checks = json_get(body, "checks"), *host = json_get(body, "host");
    bool go = is_go(body) && checks && checks->count > 0 &&
              streq(json_string(json_get(host, "sandboxBackend")), PRODUCTION_BACKEND);
    JSON_FOREACH (check, checks)
        go = go && is_go(check);
    if (!go)
        return refuse(err, -EINVAL, "the smoke said NO_GO; only a GO from an eligible host can be attested");

    json_set(statement, "supervisorBuildId", json_copy(json_get(host, "supervisorBuildId")));
    json_set(statement, "operationManifestHash", json_copy(json_get(host, "operationManifestHash")));
    Json *smoke = json_set_object(statement, "smoke");
    json_set(smoke, "hash", json_new_hash(&hash));
    json_set_string(smoke, "status", "GO");
    return 0;
}

int statement_add_github_run(Json *statement, const Json *run, Error *err) {
    const char *url = json_string(json_get(run, "url")), *commit = json_string(json_get(run, "headSha"));
    const char *conclusion = json_string(json_get(run, "conclusion"));
    const Json *jobs = json_get(run, "jobs");

    if (!url || !commit || !conclusion || !json_is(jobs, JSON_ARRAY))
        return refuse(err, -EINVAL,
                      "this is not the output of `gh run view --json conclusion,headSha,jobs,url`");
    if (!*conclusion)
        return refuse(err, -EINVAL, "the run has not ended yet");

    Json *ci = json_set_object(statement, "ci");
    json_set_string(ci, "provider", "github-actions");
    json_set_string(ci, "run", url);
    json_set_string(ci, "commit", commit);
    json_set_string(ci, "conclusion", conclusion);

    /* If two CI jobs have the same name, the success of one must not hide the failure of the other. */
    Json *checks = json_set_object(ci, "checks");
    JSON_FOREACH (job, jobs) {
        const char *name = json_string(json_get(job, "name"));
        if (name && (!json_get(checks, name) || streq(json_string(json_get(checks, name)), "success")))
            json_set_string(checks, name, json_string(json_get(job, "conclusion")));
    }
    return 0;
}
