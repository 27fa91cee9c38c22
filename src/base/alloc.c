#include "base/alloc.h"

#include <stdio.h>

static void *checked(void *pointer) {
    if (!pointer) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *xmalloc(size_t size) {
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *pointer, size_t count, size_t size) {
    return checked(reallocarray(pointer, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *s) {
    return checked(strdup(s));
}

char *xmemdup0(const void *data, size_t length) {
    char *copy = xmalloc(length + 1);
    if (length > 0)
        memcpy(copy, data, length);
    copy[length] = '\0';
    return copy;
}

char *xvasprintf(const char *format, va_list args) {
    char *s = NULL;
    return checked(vasprintf(&s, format, args) < 0 ? NULL : s);
}

char *xasprintf(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *s = xvasprintf(format, args);
    va_end(args);
    return s;
}

void *array_push(void *array_pointer, size_t *count, size_t element_size) {
    char **array = array_pointer;

    /* The capacity is the next power of two, from 4 on, so it need not be stored. */
    if (*count == 0 || (*count >= 4 && (*count & (*count - 1)) == 0))
        *array = xreallocarray(*array, max_u64(*count * 2, 4), element_size);
    return memset(*array + (*count)++ * element_size, 0, element_size);
}
