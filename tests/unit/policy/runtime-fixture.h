/* The shipped policy, with an operator's runtime "mine" beside it. */
#pragma once

#include "shared/plan/layout.h"
#include "support.h"

/* The operator's files are in test_dir()/config, and the supervisor's state in test_dir()/state. */
Settings *fixture_settings(void);

/* text is JSON with ' for ", and @ for test_dir(). */
int fixture_load(const char *text, Policy **ret, Error *err);
int fixture_resolve(const char *text, Layout *ret, Error *err);

/* Below test_dir(), as is a target that starts with @. */
void fixture_link(const char *path, const char *target);
void fixture_program(const char *path, const char *content);
/* The result lasts until the next call. */
const char *fixture_path(const char *path);
