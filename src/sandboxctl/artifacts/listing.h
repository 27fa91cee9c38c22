/* Asks what a run holds. A worker of an older version lists only regular files, and gives no modes. */
#pragma once

#include "sandboxctl/artifacts/run-ref.h"
#include "sandboxctl/folders/node.h"

/* Calls visit for each item of the listing whose path begins with prefix, asking for as many pages as that
 * takes. */
int listing_visit(const RunRef *run, const char *prefix, void (*visit)(const Json *item, void *context),
                  void *context, Error *err);

/* Looks up one tidy path. Returns 0 if the run has nothing there, and otherwise 1 and the listing's item. */
int listing_find(const RunRef *run, const char *path, Json **ret_item, Error *err);
/* Gives the size of all files below a folder, which is "" for the whole run. */
int listing_total_bytes(const RunRef *run, const char *folder, uint64_t *ret, Error *err);

/* The node's strings point into the item. */
Node listing_node(const Json *item);
