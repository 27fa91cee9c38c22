/* Results whose evidence is sound, for the verifier's tests to spoil. */
#pragma once

#include "shared/verify/verify.h"
#include "support.h"

#define HASH "'sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'"
#define DEVICE(wbps) "{'major':8,'minor':0,'rbps':10485760,'wbps':" wbps ",'riops':1000,'wiops':1000}"

Policy *shipped_policy(void);
/* An unsigned result of the production backend. The dispatch must ask for a timeout of 5000 ms. */
Json *sound_result_new(const Dispatch *dispatch, const Policy *policy);
/* Copies a result with one field changed. A NULL value removes the field. */
Json *changed(const Json *result, const char *field, const char *value);
