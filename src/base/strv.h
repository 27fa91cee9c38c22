/* A growing list of strings, which it owns. items is NULL until the first string is added, and from then on
 * ends with NULL, as execve() requires. */
#pragma once

#include "base/macro.h"

typedef struct Strv {
    char **items;
    size_t count;
} Strv;

#define STRV_FOREACH(name, strv) \
    for (char **name##_at = (strv)->items, *name; name##_at && (name = *name##_at); name##_at++)

void strv_done(Strv *v);
/* Appends s without copying it. The list will free it. */
void strv_take(Strv *v, char *s);
void strv_add(Strv *v, const char *s);
PRINTF(2, 3) void strv_addf(Strv *v, const char *format, ...);
void strv_add_unique(Strv *v, const char *s);
void strv_extend(Strv *v, const char *const *list);
#define strv_add_all(v, ...) strv_extend(v, (const char *const[]){ __VA_ARGS__, NULL })

/* Searches a list that ends with NULL. Returns the item that equals name, or NULL. */
const char *list_find(const char *const *list, const char *name);
bool strv_contains(const Strv *v, const char *s);
void strv_sort(Strv *v);
/* The order of strv_sort(), for qsort() and bsearch(). Each element is a string, or a struct whose first
 * member is one. */
int strv_compare(const void *a, const void *b);
char *strv_join(const Strv *v, const char *separator);
