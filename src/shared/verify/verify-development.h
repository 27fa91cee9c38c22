/* The verifier for the development backend. It is a module of its own, which no production program links. */
#pragma once

#include "shared/verify/verify.h"

/* Works like verify_result(), and accepts results of the development backend and no other. */
Json *verify_development_result(const Json *result, const Expectations *expected);
