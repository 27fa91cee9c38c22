/* The program's standard output and error, which share one cap. No system calls. */
#pragma once

#include "base/json.h"

typedef enum Stream {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_COUNT,
} Stream;

extern const char *const stream_names[STREAM_COUNT];

typedef struct Captured {
    Buf start, end; /* what came first, up to the cap, and what came last after that */
    uint64_t total;
    size_t announced; /* how much of start has gone out as events */
} Captured;

typedef struct Capture {
    uint64_t cap;
    bool keeps_end; /* onOutputCap "truncate" */
    Captured streams[STREAM_COUNT];
} Capture;

void capture_add(Capture *c, Stream stream, const char *data, size_t length);
bool capture_overflowed(const Capture *c);

/* The event for what has come since the last one, or NULL. Events end at the cap. A character is not split
 * between two, unless this is the last. */
Json *capture_next_event(Capture *c, Stream stream, bool is_last);

/* Sets the streams' fields, and stdioTruncated. */
void capture_report(const Capture *c, Json *result);
void capture_done(Capture *c);
