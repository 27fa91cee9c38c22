/* `run --output-dir`: downloads what one operation left in /workspace/output, and nothing else of its run. */
#pragma once

#include "sandboxctl/artifacts/output-set.h"
#include "sandboxctl/artifacts/run-ref.h"

/* Merges the outputs into a local folder that exists, keeping their paths. */
int outputs_fetch(const RunRef *run, const Finished *finished, const char *folder, Error *err);
