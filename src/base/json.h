/* JSON documents as trees. Readers accept NULL and the wrong type, so lookups can be chained. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/strv.h"

typedef enum JsonType {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
    JSON_VERBATIM, /* a value that is already written as JSON; see json_new_verbatim() */
} JsonType;

typedef struct Json Json;
struct Json {
    JsonType type;
    bool boolean;
    char *text; /* a string, which is valid UTF-8 and may hold NUL, or a number as it was written */
    size_t length;
    Json **items; /* of an array or an object, in order */
    size_t count;
    char *key; /* if the parent is an object */
    Json *parent;
    size_t offset; /* in the text that it was read from */

    /* Allocating is the dearest part of a small document, so a value holds its own text, and its key too
     * if that is short. Read them through text and key. */
    char key_room[24];
    char text_room[];
};

void json_free(Json *json);
DEFINE_AUTOPTR(Json, json, json_free)

#define JSON_FOREACH(name, json)                                                           \
    for (Json * name, **name##_at = json_items(json), **name##_end = json_items_end(json); \
         name##_at != name##_end && (name = *name##_at, true); name##_at++)

static inline Json **json_items(const Json *json) {
    return json ? json->items : NULL;
}

static inline Json **json_items_end(const Json *json) {
    return json && json->items ? json->items + json->count : NULL;
}

static inline bool json_is(const Json *json, JsonType type) {
    return json && json->type == type;
}

/* Reading. */

Json *json_get(const Json *object, const char *key);
/* Follows a path of keys, as in json_find(result, "limits.pidsMax"). */
Json *json_find(const Json *object, const char *dotted_keys);
/* Returns NULL for anything but a string. */
const char *json_string(const Json *json);
bool json_is_true(const Json *json);
bool json_has_string(const Json *array, const char *text);
/* Accepts any spelling of a whole number that is not negative, such as 30000, 30000.0 or 3e4. Returns -ERANGE
 * if it is too large. */
int json_to_u64(const Json *json, uint64_t *ret);
uint64_t json_u64_or(const Json *json, uint64_t fallback);
/* The order of an object's members does not count. */
bool json_equal(const Json *a, const Json *b);

/* Building. A container takes over what it is given, and returns it. */

Json *json_new_null(void);
Json *json_new_bool(bool value);
Json *json_new_u64(uint64_t value);
Json *json_new_i64(int64_t value);
/* NULL gives null. Bytes that are not UTF-8 become U+FFFD. */
Json *json_new_string(const char *s);
Json *json_new_bytes(const char *data, size_t length);
/* Makes a string, a number or a verbatim value from text that is already known to be valid as one. */
Json *json_new_text(JsonType type, const void *text, size_t length);
/* Wraps the text of a whole JSON value, which the writer then repeats as it is. This lets a value go into
 * several documents without being parsed or written again. Readers cannot see into it. */
Json *json_new_verbatim(const char *text);
PRINTF(1, 2) Json *json_new_printf(const char *format, ...);
/* A hash that is not known gives null. */
Json *json_new_hash(const Hash *hash);
Json *json_new_array(void);
Json *json_new_strv(const Strv *strings);
Json *json_new_object(void);
/* NULL gives null. */
Json *json_copy(const Json *json);

Json *json_append(Json *array, Json *value);
/* A member with the same key is replaced in its place. */
Json *json_set(Json *object, const char *key, Json *value);
/* This is json_set() without the search, for a caller who knows that the key is new. With an array, the
 * key is NULL. */
Json *json_add(Json *object, const char *key, Json *value);
/* Takes a member out; the caller owns it. */
Json *json_take(Json *object, const char *key);

#define json_set_bool(object, key, value) json_set(object, key, json_new_bool(value))
#define json_set_u64(object, key, value) json_set(object, key, json_new_u64(value))
#define json_set_string(object, key, value) json_set(object, key, json_new_string(value))
#define json_set_object(object, key) json_set(object, key, json_new_object())
#define json_set_array(object, key) json_set(object, key, json_new_array())

/* Parsing (json-read.c). */

typedef struct JsonLimits {
    size_t depth; /* 100 at most */
    size_t values;
} JsonLimits;

#define JSON_LIMITS_DEFAULT ((JsonLimits){ .depth = 32, .values = 65536 })
/* These limits are for documents that one of our own programs wrote. */
#define JSON_LIMITS_TRUSTED ((JsonLimits){ .depth = 100, .values = 1U << 21 })

/* Strict RFC 8259 in UTF-8, with an optional byte order mark. Refuses repeated keys, NUL in a key, lone
 * surrogates, comments and trailing text. On failure err->offset says where; the message does not. */
int json_parse(const void *data, size_t length, JsonLimits limits, Json **ret, Error *err);
/* Returns the number of the line that holds this byte, counting from 1. */
size_t json_line_at(const char *data, size_t offset);

/* Writing (json-write.c). */

typedef enum JsonFormat {
    JSON_COMPACT,
    JSON_CANONICAL, /* compact, with members in the byte order of their keys */
    JSON_PRETTY,
} JsonFormat;

/* Appends the document, with no final newline, to a buffer that has no limit. */
void json_format(const Json *json, JsonFormat format, Buf *out);
char *json_to_string(const Json *json, JsonFormat format);
/* Hashes the canonical form. */
Hash json_hash(const Json *json);
/* Returns an object's members in the byte order of their keys. The caller frees the array. */
Json **json_sorted_members(const Json *object);
