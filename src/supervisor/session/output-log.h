/* The latest output of a step, which a client can read from any offset. An offset counts the bytes of both
 * streams, in the order in which they came. It makes no system calls. */
#pragma once

#include "supervisor/operations/capture.h"

typedef struct OutputLog {
    Buf bytes;
    Buf marks; /* a bit for each of the bytes, which is set if it came from standard error */
    uint64_t first_offset, end_offset;
} OutputLog;

/* The log keeps at least the last cap bytes, and at most twice that. */
void output_log_add(OutputLog *log, uint64_t cap, Stream stream, const char *data, size_t length);
/* Returns whether reading from this offset would give anything while the step runs. */
bool output_log_has_more(const OutputLog *log, uint64_t offset);
/* Sets offset, nextOffset and the streams' fields in the answer. Unless the step has ended, the start of a
 * character is held back until its rest comes. */
void output_log_read(const OutputLog *log, uint64_t offset, bool has_ended, Json *answer);
void output_log_done(OutputLog *log);
