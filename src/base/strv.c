#include "base/strv.h"

#include "base/alloc.h"
#include "base/buf.h"

void strv_done(Strv *v) {
    for (size_t i = 0; i < v->count; i++)
        free(v->items[i]);
    free(v->items);
    *v = (Strv){ 0 };
}

void strv_take(Strv *v, char *s) {
    /* The array grows whenever count reaches a power of two, and always has room for the final NULL. */
    if (!v->items || (v->count & (v->count - 1)) == 0)
        v->items = xreallocarray(v->items, v->count * 2 + 2, sizeof *v->items);
    v->items[v->count + 1] = NULL;
    v->items[v->count++] = s;
}

void strv_add(Strv *v, const char *s) {
    strv_take(v, xstrdup(s));
}

void strv_addf(Strv *v, const char *format, ...) {
    va_list args;
    va_start(args, format);
    strv_take(v, xvasprintf(format, args));
    va_end(args);
}

void strv_add_unique(Strv *v, const char *s) {
    if (!strv_contains(v, s))
        strv_add(v, s);
}

void strv_extend(Strv *v, const char *const *list) {
    for (; list && *list; list++)
        strv_add(v, *list);
}

const char *list_find(const char *const *list, const char *name) {
    while (*list && !streq(*list, name))
        list++;
    return *list;
}

bool strv_contains(const Strv *v, const char *s) {
    return v->items && list_find((const char *const *) v->items, s);
}

int strv_compare(const void *a, const void *b) {
    return strcmp(*(char *const *) a, *(char *const *) b);
}

void strv_sort(Strv *v) {
    if (v->count > 1)
        qsort(v->items, v->count, sizeof *v->items, strv_compare);
}

char *strv_join(const Strv *v, const char *separator) {
    Buf joined = { 0 };
    for (size_t i = 0; i < v->count; i++)
        buf_printf(&joined, "%s%s", i > 0 ? separator : "", v->items[i]);
    return buf_steal(&joined);
}
