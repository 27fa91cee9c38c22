/* Functions return a negative errno and describe the failure here. The top of the program reports it, once.
 */
#pragma once

#include "base/macro.h"

typedef struct Error {
    char message[768];
    size_t offset; /* for a fault in a document: the byte at which it lies */
} Error;

typedef enum ErrorStyle {
    ERROR_PLAIN,
    ERROR_WITH_ERRNO,
    ERROR_AS_PREFIX,
} ErrorStyle;

/* err may be NULL. errno is kept, so a macro's arguments may read it in any order. */
PRINTF(4, 5) void error_set(Error *err, ErrorStyle style, int code, const char *format, ...);

/* A failure never comes out as success, even where libc left errno at zero. */
static inline int error_code(int code) {
    return code < 0 ? code : -EIO;
}

#define ERROR_RETURN(err, style, code, ...)              \
    __extension__({                                      \
        int error_code_ = error_code(code);              \
        error_set(err, style, error_code_, __VA_ARGS__); \
        error_code_;                                     \
    })

/* Something that we tried went wrong: "<what we tried>: <strerror>". */
#define fail(err, code, ...) ERROR_RETURN(err, ERROR_WITH_ERRNO, code, __VA_ARGS__)
/* The message is the whole cause. */
#define refuse(err, code, ...) ERROR_RETURN(err, ERROR_PLAIN, code, __VA_ARGS__)
/* Adds what only the caller knows: "<context>: <message so far>". */
#define fail_within(err, code, ...) ERROR_RETURN(err, ERROR_AS_PREFIX, code, __VA_ARGS__)
