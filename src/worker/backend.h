/* All that differs between humanwork-sandbox-worker and humanwork-sandbox-worker-dev. Each links one
 * implementation, so no setting can turn the first into the second. */
#pragma once

#include "shared/verify/verify.h"

/* Called once, before anything is read from a client. */
int backend_confine(Error *err);

/* As verify_result(). */
Json *backend_verify(const Json *result, const Expectations *expected);
