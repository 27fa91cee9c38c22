/* Files that a person names on the command line. "-" is standard input, and a pipe is as good as a file. */
#pragma once

#include "base/json.h"

/* Reads to the end, or fails at out's limit. */
int document_read_text(const char *path, Buf *out, Error *err);
/* A fault is reported as "PATH:LINE: cause". */
int document_read(const char *path, uint64_t max_bytes, Json **ret, Error *err);
