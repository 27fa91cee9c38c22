/* Reads a workflow run from GitHub's REST API. */
#pragma once

#include "shared/cutover/rules.h"

/* Gives the run, and an array of its jobs in every attempt. The token, which a public repository does not
 * need, is taken from GH_TOKEN or GITHUB_TOKEN, and is sent to the rules' address and to no other. */
int github_read_run(const GithubRules *rules, uint64_t run_id, Json **ret_run, Json **ret_jobs, Error *err);
