/* Reads a file that is named on the command line. The file may be a pipe, and "-" is standard input. */
#pragma once

#include "base/json-sequence.h"

/* Reads the whole file, and fails if it exceeds out's limit. */
int document_read_text(const char *path, Buf *out, Error *err);
/* Reads the file as JSON. A syntax error is reported as "PATH:LINE: cause". */
int document_read(const char *path, uint64_t max_bytes, Json **ret, Error *err);
/* Passes the file through a new sequence, and reports errors in the same way. An empty file is an error too.
 */
int document_read_sequence(const char *path, JsonSequence *sequence, Error *err);
