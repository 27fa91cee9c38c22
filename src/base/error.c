#include "base/error.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

void error_set(Error *err, ErrorStyle style, int code, const char *format, ...) {
    if (!err)
        return;

    int saved = errno;
    va_list args;
    va_start(args, format);
    char *head = xvasprintf(format, args);
    va_end(args);

    const char *tail = style == ERROR_WITH_ERRNO ? strerror(-code) : err->message;
    char *whole = style == ERROR_PLAIN ? xstrdup(head) : xasprintf("%s: %s", head, tail);
    char *printable = text_printable(whole, sizeof err->message - 1);
    memcpy(err->message, printable, strlen(printable) + 1);

    free(printable);
    free(whole);
    free(head);
    errno = saved;
}
