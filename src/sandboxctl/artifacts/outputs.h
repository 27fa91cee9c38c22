/* `run --output-dir`: downloads what one operation left in /workspace/output, and nothing else of its run. */
#pragma once

#include "sandboxctl/artifacts/run-ref.h"

/* Merges the outputs into a local folder that exists, keeping their paths. The result must be ok. */
int outputs_fetch(const RunRef *run, const Json *dispatch, const Json *result, const char *folder,
                  Error *err);
