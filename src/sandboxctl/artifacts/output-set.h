/* Works out which of a run's files, folders and links one operation left in /workspace/output.
 *
 * A result names only regular files, and only a limited number of them. The rest is found by comparing the
 * run's listings from before and after: an output is new, has changed or was checked out.
 *
 * That misses a lookalike: something that the program copied with its time to the path that it already had in
 * the run, as `cp -a /workspace/input/project .` does. Lookalikes are inferred from the files that the result
 * names and counts. */
#pragma once

#include "base/json.h"
#include "sandboxctl/folders/node.h"

/* An operation that has ended with the status ok. */
typedef struct Finished {
    const Nodes *before; /* the run's listing just before the operation, sorted */
    const Json *dispatch, *result;
} Finished;

typedef struct OutputSet {
    Nodes nodes; /* sorted */
    uint64_t
        missed_files;  /* the result counts these, but they could not be told from the run's other files */
    uint64_t doubtful; /* links and empty folders that may be lookalikes, and are not among the nodes */
} OutputSet;

/* after is the run's sorted listing. It begins with a folder for the top of the run. */
OutputSet output_set_find(const Finished *finished, const Nodes *after);
