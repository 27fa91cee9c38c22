/* What the library's source files share. This header is not installed. */
#pragma once

#include "base/json.h"

/* The public functions are the only symbols that the library exports. */
#pragma GCC visibility push(default)
#include "library/humanwork-sandbox.h"
#pragma GCC visibility pop

/* The new result owns document and findings. */
hws_result *judged_result_new(Json *document, Json *findings);
