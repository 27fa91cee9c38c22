/* Scope-bound ownership, and small helpers that need no library. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define UNUSED __attribute__((unused))

#ifndef TEMP_FAILURE_RETRY /* musl lacks it */
#define TEMP_FAILURE_RETRY(call)               \
    __extension__({                            \
        long result_;                          \
        do                                     \
            result_ = (call);                  \
        while (result_ < 0 && errno == EINTR); \
        result_;                               \
    })
#endif

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* A NULL string equals nothing, not even another NULL, so a missing value never matches. */
static inline bool streq(const char *a, const char *b) {
    return a && b && *a == *b && strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL. */
static inline const char *startswith(const char *s, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(s, prefix, length) == 0 ? s + length : NULL;
}

static inline bool endswith(const char *s, const char *suffix) {
    size_t length = strlen(s), suffix_length = strlen(suffix);
    return length >= suffix_length && streq(s + length - suffix_length, suffix);
}

/* Closes *fd if it is open and leaves -1. Keeps errno, so it is safe on an error path. */
static inline void close_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void free_pointee(void *pointer) {
    free(*(void **) pointer);
}

#define autofree __attribute__((cleanup(free_pointee)))
#define autoclose __attribute__((cleanup(close_fd)))

/* autodone(buf) Buf b: calls buf_done(&b) at the end of the scope. */
#define autodone(subject) __attribute__((cleanup(subject##_done)))

/* autoptr(json) Json *j: calls json_free(j). The type's header declares it with DEFINE_AUTOPTR. */
#define autoptr(subject) __attribute__((cleanup(subject##_free_pointee)))
#define DEFINE_AUTOPTR(Type, subject, release)                 \
    static inline void subject##_free_pointee(Type **object) { \
        if (*object)                                           \
            release(*object);                                  \
    }

/* These transfer ownership: they return the variable's value and leave it empty, so its cleanup does
 * nothing. */
static inline int move_fd(int *fd) {
    int moved = *fd;
    *fd = -1;
    return moved;
}

static inline void *move_ptr(void *pointer) {
    void *moved = *(void **) pointer;
    *(void **) pointer = NULL;
    return moved;
}
