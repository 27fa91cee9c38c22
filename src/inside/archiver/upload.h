/* The archive's bytes, as they arrive on standard input. */
#pragma once

#include "inside/archiver/faults.h"

typedef struct Upload {
    uint64_t bytes, max_bytes;
    size_t unread; /* the length of the first block, until upload_read() has returned it */
    bool has_ended;
    char block[256 * KIB];
} Upload;

/* Reads enough to tell the archive's kind. An upload with no bytes is refused. */
int upload_start(Upload *upload, uint64_t max_bytes, Error *err);
/* Call this before the first upload_read(). The magic has at most four bytes, and no NUL. */
bool upload_starts_with(const Upload *upload, const char *magic);
/* Returns the length of the next block, which lasts until the next call, or 0 at the end. */
ssize_t upload_read(Upload *upload, const void **ret_block, Error *err);
