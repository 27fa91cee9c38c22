#include "base/log.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

/* A process can inherit JOURNAL_STREAM and have its standard error redirected, so compare the two. */
static bool stderr_is_journal(void) {
    struct stat st;
    if (fstat(STDERR_FILENO, &st) < 0)
        return false;
    autofree char *stream = xasprintf("%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
    return streq(getenv("JOURNAL_STREAM"), stream);
}

void log_line(int priority, const char *format, ...) {
    if (priority == LOG_DEBUG && !getenv("HUMANWORK_SANDBOX_DEBUG"))
        return;

    va_list args;
    va_start(args, format);
    autofree char *raw = xvasprintf(format, args);
    va_end(args);

    autofree char *line = text_printable(raw, 2 * KIB);
    if (stderr_is_journal()) {
        autofree char *text = xasprintf("<%d>%s\n", priority, line);
        (void) send(STDERR_FILENO, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
