/* Builds the statement that `sandboxctl attest` signs, from the approvals and the reports of CI and of the
 * smoke test. */
#pragma once

#include "shared/cutover/attestation.h"

#define SMOKE_VERSION 1

/* Each adds its part to the statement, and refuses a document that is not what it should be. Whether the
 * parts are good enough is for attestation_judge(). */

Json *statement_new(const CutoverRules *rules, uint64_t now_sec, uint64_t days);
/* This takes the report that hostsmoke/run wrote, which also names the build and the policy. */
int statement_add_smoke(Json *statement, const Json *artifact, Error *err);
/* This takes what `gh run view --json conclusion,headSha,jobs,url` printed. */
int statement_add_github_run(Json *statement, const Json *run, Error *err);
