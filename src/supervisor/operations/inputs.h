/* Brings artifacts from the operation's run into its workspace, before go. A failure sets op->verdict. */
#pragma once

#include "shared/store/select.h"
#include "supervisor/operations/operation.h"

/* Copies the dispatch's inputs and checkout in. */
int inputs_copy_in(Operation *op);
/* Opens one artifact for reading, and returns its descriptor. */
int inputs_open_artifact(Operation *op, const char *path, uint64_t *ret_bytes);
