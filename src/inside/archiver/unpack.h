/* Unpacks an archive, and decides which of its entries are kept, skipped or refused. */
#pragma once

#include "base/error.h"

/* Both count all that the archive asks for, also an entry that is repeated or skipped. */
typedef struct TreeLimits {
    uint64_t bytes, entries;
} TreeLimits;

/* Reads the archive on standard input, unpacks it, and writes its report to FD_REPORT. The folder is a path
 * in the run that ends with a slash, and "/" is the whole run. It is made below the current directory, unless
 * draft_fd is an empty folder that stands for it, and not -1. */
int unpack(const char *folder, int draft_fd, TreeLimits limits, Error *err);
