/* Finds where one JSON object ends in a stream. An object may span lines, and no length comes before it. */
#pragma once

#include "base/macro.h"

typedef struct Frame {
    size_t start; /* where the object begins, after any white space and byte order mark */
    size_t end;   /* how far the scan has come */
    size_t depth;
    bool in_string, escaped;
} Frame;

/* Call this with the same Frame each time more data has come, until it returns true. The data up to
 * frame->end is then an object, or else has a fault that no further byte could mend, which the parser will
 * name. */
bool frame_scan(Frame *frame, const char *data, size_t length);

/* Returns the offset of the first byte that is not JSON white space, or length if there is none. */
size_t frame_skip_space(const char *data, size_t from, size_t length);
