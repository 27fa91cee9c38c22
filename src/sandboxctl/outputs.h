/* `run --output-dir`: downloads the files that one operation wrote, and no other files of its run. */
#pragma once

#include "sandboxctl/compose.h"

/* A result lists only a limited number of files. If the operation wrote more, we find the rest by listing the
 * run before and after: a file is an output if it is new, has changed or was checked out. */
typedef struct Outputs {
    Strv before; /* the run's files before the operation, each as the JSON of its listing, sorted */
    const Json *checkout;
} Outputs;

/* Call this just before the dispatch is sent. dispatch must outlive outputs, which points into it. */
int outputs_expect(const Invocation *inv, const Json *dispatch, Outputs *outputs, Error *err);
/* Downloads the outputs into a directory, keeping their paths. */
int outputs_fetch(const Invocation *inv, const Outputs *outputs, const Json *result, const char *directory,
                  Error *err);
void outputs_done(Outputs *outputs);
