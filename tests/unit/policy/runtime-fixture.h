/* The shipped policy, with an operator's runtime "mine" beside it. */
#pragma once

#include "shared/policy/policy.h"
#include "support.h"

/* The operator's files are in test_dir()/config, and the supervisor's state in test_dir()/state. */
Settings *fixture_settings(void);

/* text is JSON with ' for ", and @ for test_dir(). */
int fixture_load(const char *text, Policy **ret, Error *err);
