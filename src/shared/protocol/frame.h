/* Finds where one JSON object ends in a stream, since it may span lines and no length comes first. */
#pragma once

#include "base/macro.h"

typedef struct Frame {
    size_t start; /* of the object, past any white space and byte order mark */
    size_t end;   /* how far the scan has come */
    size_t depth;
    bool in_string, escaped;
} Frame;

/* Call again, with the same Frame and the longer data, until it returns true. Then data up to frame->end is
 * an object, or else something that no further byte could mend, which the parser will refuse by name. */
bool frame_scan(Frame *frame, const char *data, size_t length);

/* The offset of the first byte that is not JSON white space, or length. */
size_t frame_skip_space(const char *data, size_t from, size_t length);
