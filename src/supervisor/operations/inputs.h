/* Brings artifacts from the operation's run into its workspace, before go. The time that this takes counts
 * towards the timeout, and a cancel ends it. A failure sets op->verdict. */
#pragma once

#include "supervisor/operations/operation.h"

/* Copies the dispatch's inputs and checkout in. */
int inputs_copy_in(Operation *op);
/* Opens one artifact for reading, and returns its descriptor. */
int inputs_open_artifact(Operation *op, const char *path, uint64_t *ret_bytes);
/* Copies a folder into a parcel, which has no name and counts against the workspace's scratch area. Returns a
 * descriptor from which the parcel can be read. The folder is a selection that ends with a slash. */
int inputs_wrap_folder(Operation *op, const char *folder, Tally *ret);
