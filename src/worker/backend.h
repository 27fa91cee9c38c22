/* All that differs between humanwork-sandbox-worker and humanwork-sandbox-worker-dev. Each links one
 * implementation, so no setting can turn the first into the second. */
#pragma once

#include "shared/verify/verify.h"

/* Restricts what this process can do. It is called once, before anything is read from a client. */
int backend_confine(Error *err);

/* Checks a result's evidence and returns the findings, as verify_session_result() does. */
Json *backend_verify(const Json *result, const SessionExpectations *expected);
