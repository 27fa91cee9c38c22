/* Allocation that ends the process when memory runs out. Whatever a caller can make us allocate has a limit
 * that is checked first, and the loss of any one process is an event that the others recover from. */
#pragma once

#include <stdarg.h>

#include "base/macro.h"

#define ALLOCATOR __attribute__((malloc, returns_nonnull, warn_unused_result))

ALLOCATOR void *xmalloc(size_t size);
ALLOCATOR void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *pointer, size_t count, size_t size);
ALLOCATOR char *xstrdup(const char *s);
/* Copies length bytes and adds a NUL. */
ALLOCATOR char *xmemdup0(const void *data, size_t length);
ALLOCATOR PRINTF(1, 2) char *xasprintf(const char *format, ...);
ALLOCATOR PRINTF(1, 0) char *xvasprintf(const char *format, va_list args);

#define new0(Type) ((Type *) xcalloc(1, sizeof(Type)))

/* Appends a zeroed element to an array that only this macro has grown, and returns it. */
#define ARRAY_PUSH(array, count) \
    ((__typeof__(array)) array_push(&(array), &(count), sizeof(__typeof__(*(array)))))
__attribute__((returns_nonnull)) void *array_push(void *array_pointer, size_t *count, size_t element_size);
