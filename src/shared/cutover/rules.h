/* policy/cutover.json: what an attestation must hold. */
#pragma once

#include "base/json.h"

/* This file is read from the shipped policy only. An operator's file does not take its place. */
#define CUTOVER_RULES_FILE "cutover.json"
#define APPROVALS_MAX 32

/* Where the CI verdict must come from. */
typedef struct GithubRules {
    const char *api_url;    /* with no final slash */
    const char *repository; /* OWNER/NAME */
    const char *workflow;   /* the path of its file in the repository */
} GithubRules;

/* A file of version 0.1.0 has no approvers and no github, which are then NULL. */
typedef struct CutoverRules {
    Json *document;
    Hash hash; /* of the file's bytes */
    uint64_t version;
    const char *decision;  /* what the approvers approve */
    const Json *roles;     /* each needs an approver of its own */
    const Json *approvers; /* each must approve, and nobody else may */
    const char *ci_provider;
    const Json *ci_checks;
    GithubRules github;
    uint64_t max_validity_days, max_smoke_age_days;
} CutoverRules;

int cutover_rules_load(const char *policy_dir, CutoverRules *ret, Error *err);
void cutover_rules_done(CutoverRules *rules);

/* Whether the URL is plain HTTP to a port of this machine, and can be read in no other way. */
bool url_is_loopback_http(const char *url);
