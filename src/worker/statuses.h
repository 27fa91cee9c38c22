/* The HTTP status that goes with each of the protocol's reasons. */
#pragma once

#include "shared/protocol/status.h"

/* For a route whose client reads the result: 200 however the work ended, unless it was not accepted. */
unsigned result_http_status(Reason reason);
/* For a route whose client may look at nothing but the status, as file transfer tools do: 200 only for ok. */
unsigned strict_http_status(Reason reason);
