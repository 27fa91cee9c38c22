/* The verifier for the development backend. It is a module of its own, which no production program links. */
#pragma once

#include "shared/verify/verify.h"

/* These work like their twins in verify.h, and accept results of the development backend and no other. */
Json *verify_development_result(const Json *result, const Expectations *expected);
Json *verify_development_session_result(const Json *result, const SessionExpectations *expected);
