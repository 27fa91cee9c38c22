/* Fills a struct from a JSON object by a table of its fields, and refuses unknown, missing and mistyped ones
 * by name. What it stores points into the document, which must outlive the struct. */
#pragma once

#include "base/json.h"

typedef struct Field Field;
typedef int (*FieldReader)(const Json *value, const Field *field, void *target, Error *err);

enum {
    FIELD_REQUIRED = 1 << 0, /* else it may be left out or null, and the target keeps its value */
    FIELD_CLAMP = 1 << 1,    /* a number above max becomes max */
};

/* A table ends with a row that has no name. */
struct Field {
    const char *name;
    FieldReader read;
    size_t offset;
    unsigned flags;
    uint64_t min, max;  /* of a number, a string's bytes or an array's items; a max of 0 is none */
    const void *detail; /* field_choice: the names, ending with NULL. field_struct: the table. */
};

int json_read_fields(const Json *object, const Field *fields, void *target, Error *err);

/* Refuses with the value's place before the cause: "args.argv[2]: ...". Sets err->offset. */
PRINTF(3, 4) void json_blame(const Json *value, Error *err, const char *format, ...);
#define json_refuse(value, err, ...) (json_blame(value, err, __VA_ARGS__), -EINVAL)

/* Each reader is followed by the type of its target. */
int field_bool(const Json *value, const Field *field, void *target, Error *err);   /* bool */
int field_u64(const Json *value, const Field *field, void *target, Error *err);    /* uint64_t */
int field_string(const Json *value, const Field *field, void *target, Error *err); /* const char *, no NUL */
int field_text(const Json *value, const Field *field, void *target, Error *err); /* const Json *, a string */
int field_choice(const Json *value, const Field *field, void *target, Error *err);  /* an enum */
int field_array(const Json *value, const Field *field, void *target, Error *err);   /* const Json * */
int field_strings(const Json *value, const Field *field, void *target, Error *err); /* const Json *, no NUL */
int field_object(const Json *value, const Field *field, void *target, Error *err);  /* const Json * */
int field_struct(const Json *value, const Field *field, void *target, Error *err);  /* the table's struct */
int field_comment(const Json *value, const Field *field, void *target,
                  Error *err); /* none: text for people */
