/* In a module of its own, verify-development, which no production program links. */
#pragma once

#include "shared/verify/verify.h"

/* As verify_result(), for results of the development backend and no other. */
Json *verify_development_result(const Json *result, const Expectations *expected);
