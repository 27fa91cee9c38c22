/* A Result only points to its values. A Keep owns those that were made for no other purpose than to be
 * reported, and must outlive the Result. It starts zeroed. */
#pragma once

#include "base/json.h"

typedef struct Keep {
    Json *values;
} Keep;

/* Takes over the value, and returns it. */
static inline Json *keep_json(Keep *keep, Json *value) {
    if (!keep->values)
        keep->values = json_new_array();
    return json_append(keep->values, value);
}

/* Returns a copy of the text, or NULL for NULL. */
static inline const char *keep_text(Keep *keep, const char *text) {
    return keep_json(keep, json_new_string(text))->text;
}

static inline void keep_done(Keep *keep) {
    json_free(move_ptr(&keep->values));
}
