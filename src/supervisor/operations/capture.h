/* Collects the program's standard output and standard error, which share one cap. It makes no system calls.
 */
#pragma once

#include "shared/protocol/keep.h"
#include "shared/protocol/result.h"

typedef enum Stream {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_COUNT,
} Stream;

typedef struct Captured {
    Buf start;        /* the first bytes, up to the cap */
    Buf end;          /* the latest of the bytes that did not fit in start */
    uint64_t total;   /* how many bytes came, kept or not */
    size_t announced; /* how much of start has been sent as events */
} Captured;

typedef struct Capture {
    uint64_t cap;
    bool keeps_end; /* The caller set onOutputCap to "truncate", and gets both ends of a long output. */
    Captured streams[STREAM_COUNT];
} Capture;

void capture_add(Capture *c, Stream stream, const char *data, size_t length);
bool capture_overflowed(const Capture *c);

/* Returns an event with the output that has come since the last event, or NULL if there is none. Events stop
 * at the cap. The start of a character is held back until the rest comes, unless this is the last event. */
Json *capture_next_event(Capture *c, Stream stream, bool is_last);

Json *output_event_new(Stream stream, const char *data, size_t length);
/* Sets a stream's two fields in an object, in the form that a result has. */
void output_describe(Stream stream, const char *data, size_t length, Json *object);

/* Sets the members of the result that are about the two streams. */
void capture_report(const Capture *c, Keep *keep, Result *result);
void capture_done(Capture *c);
