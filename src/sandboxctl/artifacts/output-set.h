/* Works out which of a run's files, folders and links one operation left in /workspace/output: those that the
 * run's listing says it saved, and those that it had checked out. */
#pragma once

#include "sandboxctl/artifacts/run-ref.h"
#include "sandboxctl/folders/node.h"

/* Adds the run's listing to `all` and the outputs to `outputs`, and sorts both. The listing of a worker of
 * version 0.1 does not say who saved a file. Then only the files that the result names count, and this
 * returns 1 if those may not be all. */
int output_set_find(const RunRef *run, const Json *dispatch, const Json *result, Nodes *all, Nodes *outputs,
                    Error *err);
