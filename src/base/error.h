/* How failures are reported. A function that fails returns a negative errno and describes the failure in an
 * Error. Its callers pass the Error up, and only the top of the program prints it. */
#pragma once

#include "base/macro.h"

typedef struct Error {
    char message[768];
    size_t offset; /* for a mistake in a document: its position, in bytes */
} Error;

typedef enum ErrorStyle {
    ERROR_PLAIN,
    ERROR_WITH_ERRNO,
    ERROR_AS_PREFIX,
} ErrorStyle;

/* err may be NULL. errno is left unchanged, so the arguments of the macros below may use it. */
PRINTF(4, 5) void error_set(Error *err, ErrorStyle style, int code, const char *format, ...);

/* Makes sure that a failure has a negative code, even where libc left errno at zero. */
static inline int error_code(int code) {
    return code < 0 ? code : -EIO;
}

#define ERROR_RETURN(err, style, code, ...)              \
    __extension__({                                      \
        int error_code_ = error_code(code);              \
        error_set(err, style, error_code_, __VA_ARGS__); \
        error_code_;                                     \
    })

/* Reports a failed call as "<what we tried>: <strerror>". Like the next two macros, it returns the code. */
#define fail(err, code, ...) ERROR_RETURN(err, ERROR_WITH_ERRNO, code, __VA_ARGS__)
/* Reports a message that explains the failure by itself, so no errno text is added. */
#define refuse(err, code, ...) ERROR_RETURN(err, ERROR_PLAIN, code, __VA_ARGS__)
/* Puts the caller's context before the message that err already holds: "<context>: <message>". */
#define fail_within(err, code, ...) ERROR_RETURN(err, ERROR_AS_PREFIX, code, __VA_ARGS__)
