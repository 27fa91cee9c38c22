#pragma once

#include "base/json.h"

/* The public functions are the only symbols that the library shows. */
#pragma GCC visibility push(default)
#include "library/humanwork-sandbox.h"
#pragma GCC visibility pop

/* Takes over both. */
hws_result *judged_result_new(Json *document, Json *findings);
