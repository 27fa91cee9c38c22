/* Builds the statement that `sandboxctl attest` signs. Each function adds one part to it, and refuses a
 * document that is not what it should be. Whether the parts are good enough is for attestation_judge(). */
#pragma once

#include "shared/cutover/attestation.h"

Json *statement_new(const CutoverRules *rules, uint64_t now_sec, uint64_t days);

int statement_add_approvals(Json *statement, const Json *approvals, Error *err);

/* Takes the artifact of the host smoke, which also names the subject (smoke-artifact.c). If host_keys is
 * empty, the signatures of the receipts are not checked, and the statement shows that. */
int statement_add_smoke(Json *statement, const Json *artifact, const Keyring *host_keys, Error *err);
/* Returns the subject of an artifact. It points into the artifact. */
Subject smoke_subject(const Json *artifact);

/* Takes a run and the array of its jobs in every attempt, as GitHub's REST API gives them (ci-run.c). The
 * rules must have github. */
int statement_add_ci_run(Json *statement, const CutoverRules *rules, const Json *run, const Json *jobs,
                         Error *err);
/* Takes what `gh run view --json conclusion,headSha,jobs,url` printed, which anybody could have written. */
int statement_add_ci_file(Json *statement, const CutoverRules *rules, const Json *paper, Error *err);
