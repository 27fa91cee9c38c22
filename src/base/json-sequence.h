/* Reads many JSON values from a text that comes in pieces, and holds only one of them at a time. The values
 * may follow one another, as JSON lines do, or be the items of an array. */
#pragma once

#include "base/json.h"

/* What may come next, outside a value. */
typedef enum SequencePlace {
    SEQUENCE_OUTSIDE_ARRAY,
    SEQUENCE_BEFORE_FIRST_ITEM,
    SEQUENCE_AFTER_ITEM,
    SEQUENCE_AFTER_COMMA,
} SequencePlace;

typedef struct JsonSequence {
    /* The caller sets these three, and leaves the rest zeroed. visit() takes over the value. */
    void (*visit)(Json *value, void *context);
    void *context;
    size_t value_max_bytes;

    uint64_t count;    /* of the values so far */
    bool has_array;    /* Some of the values were in an array, or there was an empty one. */
    uint64_t newlines; /* how many come before the value that is being read, or before a fault */

    SequencePlace place;
    Buf value;
    size_t depth;
    bool in_value, in_string, escaped;
    uint64_t offset;
} JsonSequence;

/* Both fail with -EINVAL if the text is malformed, and with -ENOBUFS if a value is too long. */
int json_sequence_feed(JsonSequence *s, const char *data, size_t length, Error *err);
int json_sequence_end(JsonSequence *s, Error *err);
void json_sequence_done(JsonSequence *s);
