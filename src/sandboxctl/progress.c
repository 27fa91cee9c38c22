#include "sandboxctl/progress.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define FIRST_DRAW_USEC (500 * USEC_PER_MSEC)
#define REDRAW_USEC (200 * USEC_PER_MSEC)
#define ERASE_LINE "\r\033[K"

Progress progress_start(const char *verb, const Gauge *gauge) {
    uint64_t now = now_usec();
    return (Progress){ verb, gauge, now, isatty(STDERR_FILENO) ? now + FIRST_DRAW_USEC : UINT64_MAX };
}

void progress_update(Progress *p, uint64_t done, uint64_t total) {
    uint64_t now = now_usec();
    if (!p->verb || now < p->next_usec)
        return;

    if (p->gauge) {
        done = p->gauge->done_bytes;
        total = p->gauge->total_bytes;
    }

    /* More than the total can come if the files have grown since they were counted. */
    char share[64] = "";
    if (total > 0 && done <= total)
        snprintf(share, sizeof share, " of %s (%u%%)", format_bytes(total).text,
                 (unsigned) (done * 100 / total));
    fprintf(stderr, ERASE_LINE "%s %s%s, %s/s", p->verb, format_bytes(done).text, share,
            format_bytes(done * USEC_PER_SEC / (now - p->started_usec)).text);
    p->drawn = true;
    p->next_usec = now + REDRAW_USEC;
}

void progress_await_saving(Progress *p) {
    if (p->drawn && p->next_usec != UINT64_MAX)
        fputs(ERASE_LINE "Uploaded; waiting for the host to save it", stderr);
    if (p->drawn)
        p->next_usec = UINT64_MAX;
}

void progress_done(Progress *p) {
    if (p->drawn)
        fputs(ERASE_LINE, stderr);
    p->drawn = false;
}
