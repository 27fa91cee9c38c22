/* run --output-dir: fetching what one operation wrote, and nothing else of its run. */
#pragma once

#include "sandboxctl/compose.h"

/* A result lists only so many files. Beyond those, an output is what is new, changed or checked out. */
typedef struct Outputs {
    Strv before; /* each file that the run had, as its listing's text, sorted */
    const Json *checkout;
} Outputs;

/* Call just before the dispatch is sent. It must outlive the outputs. */
int outputs_expect(const Invocation *inv, const Json *dispatch, Outputs *outputs, Error *err);
/* Downloads them, at their own paths below a directory. */
int outputs_fetch(const Invocation *inv, const Outputs *outputs, const Json *result, const char *directory,
                  Error *err);
void outputs_done(Outputs *outputs);
