/* Turns what GitHub says of a workflow run into the statement's "ci". */
#include "shared/cutover/statement.h"

/* For these events, the run checks out the very commit that it reports. A pull request's run reports the head
 * of the branch, but tests a merge of it. */
static const char *const direct_events[] = { "push", "schedule", "workflow_dispatch", NULL };

static const char *text_at(const Json *object, const char *path) {
    const char *text = json_string(json_find(object, path));
    return text ? text : "";
}

static uint64_t attempt_of(const Json *run_or_job) {
    return json_u64_or(json_get(run_or_job, "run_attempt"), 1);
}

/* A job's latest attempt counts, since a re-run may repeat only some of the jobs. If two jobs of that attempt
 * have the same name, the success of one must not hide the failure of the other. */
static const char *conclusion_of(const Json *jobs, const char *name) {
    const char *conclusion = NULL;
    uint64_t latest = 0;

    JSON_FOREACH (job, jobs) {
        uint64_t attempt = attempt_of(job);
        if (streq(text_at(job, "name"), name) &&
            (attempt > latest || (attempt == latest && streq(conclusion, "success")))) {
            conclusion = json_string(json_get(job, "conclusion"));
            latest = attempt;
        }
    }
    return conclusion;
}

static Json *add_verdict(Json *statement, const CutoverRules *rules, const char *source, const Json *jobs) {
    Json *ci = json_set_object(statement, "ci");

    json_set_string(ci, "provider", "github-actions");
    json_set_string(ci, "source", source);
    Json *checks = json_set_object(ci, "checks");
    JSON_FOREACH (name, rules->ci_checks)
        json_set_string(checks, name->text, conclusion_of(jobs, name->text));
    return ci;
}

/* GitHub's documentation shows a workflow's path with "@REF" after it, and its servers often give it bare. */
static bool is_workflow(const char *path, const char *workflow) {
    const char *rest = startswith(path, workflow);
    return rest && (*rest == '\0' || *rest == '@');
}

static int check_origin(const GithubRules *github, const Json *run, Error *err) {
    const char *repository = text_at(run, "repository.full_name");
    const char *origin = text_at(run, "head_repository.full_name");

    if (strcasecmp(repository, github->repository) != 0)
        return refuse(err, -EINVAL, "it belongs to \"%.200s\", not to %s", repository, github->repository);
    if (strcasecmp(origin, github->repository) != 0)
        return refuse(err, -EINVAL, "it tested the code of a fork, \"%.200s\"", origin);
    if (!is_workflow(text_at(run, "path"), github->workflow))
        return refuse(err, -EINVAL, "it is a run of \"%.200s\", not of %s", text_at(run, "path"),
                      github->workflow);
    if (!list_find(direct_events, text_at(run, "event")))
        return refuse(err, -EINVAL,
                      "its event is \"%.64s\", so it may have tested other code than its commit; use the run "
                      "of a push",
                      text_at(run, "event"));
    return 0;
}

int statement_add_ci_run(Json *statement, const CutoverRules *rules, const Json *run, const Json *jobs,
                         Error *err) {
    int r = check_origin(&rules->github, run, err);
    if (r < 0)
        return r;
    if (!streq(text_at(run, "status"), "completed"))
        return refuse(err, -EINVAL, "the run has not ended yet");

    JSON_FOREACH (job, jobs) {
        if (!streq(text_at(job, "head_sha"), text_at(run, "head_sha")))
            return refuse(err, -EINVAL, "its job \"%.200s\" tested another commit", text_at(job, "name"));
        if (attempt_of(job) > attempt_of(run))
            return refuse(err, -EAGAIN, "it was started again while it was being read; wait for its end");
    }

    Json *ci = add_verdict(statement, rules, CI_SOURCE_API, jobs);
    json_set_string(ci, "run", text_at(run, "html_url"));
    json_set_u64(ci, "attempt", attempt_of(run));
    json_set_string(ci, "commit", text_at(run, "head_sha"));
    json_set_string(ci, "conclusion", text_at(run, "conclusion"));
    json_set_string(ci, "apiUrl", rules->github.api_url);
    json_set_string(ci, "repository", rules->github.repository);
    json_set_string(ci, "workflow", rules->github.workflow);
    return 0;
}

int statement_add_ci_file(Json *statement, const CutoverRules *rules, const Json *paper, Error *err) {
    const char *url = json_string(json_get(paper, "url")), *commit = json_string(json_get(paper, "headSha"));
    const char *conclusion = json_string(json_get(paper, "conclusion"));
    const Json *jobs = json_get(paper, "jobs");

    if (!url || !commit || !conclusion || !json_is(jobs, JSON_ARRAY))
        return refuse(err, -EINVAL,
                      "this is not the output of `gh run view --json conclusion,headSha,jobs,url`");
    if (!*conclusion)
        return refuse(err, -EINVAL, "the run has not ended yet");

    Json *ci = add_verdict(statement, rules, CI_SOURCE_FILE, jobs);
    json_set_string(ci, "run", url);
    json_set_string(ci, "commit", commit);
    json_set_string(ci, "conclusion", conclusion);
    return 0;
}
