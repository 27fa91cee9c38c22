#include "sandboxctl/sessions/step-link.h"

#include <poll.h>

#include "base/clock.h"
#include "base/fd.h"
#include "shared/protocol/result.h"

#define RETRY_FIRST_USEC (2 * USEC_PER_MSEC)
#define RETRY_LAST_USEC (250 * USEC_PER_MSEC)
#define CHUNK_MAX_BYTES MIB

int step_link_send(const StepLink *link, const Json *control, Reason *ret_reason, Error *err) {
    for (uint64_t pause_usec = RETRY_FIRST_USEC;; pause_usec = min_u64(2 * pause_usec, RETRY_LAST_USEC)) {
        autoptr(json) Json *reply = NULL;
        int r = session_ref_call(link->session, control, NULL, &reply, err);
        if (r < 0)
            return r;

        bool is_refusal = json_get(reply, "eventType") && result_expect_ok(reply, err) < 0;
        *ret_reason = is_refusal ? result_read(reply).reason : REASON_NONE;
        if (*ret_reason != REASON_STEP_NOT_FOUND || link->finished_fd < 0 ||
            fd_wait(link->finished_fd, POLLIN, now_usec() + pause_usec) != -ETIMEDOUT)
            return 0;
    }
}

/* Waits for input, and reads as much as has come. Returns 1 at its end, and -EPIPE if the step has ended
 * first. */
static int read_chunk(const StepLink *link, Buf *chunk, Error *err) {
    struct pollfd fds[] = { { link->finished_fd, POLLIN }, { STDIN_FILENO, POLLIN } };

    while (chunk->length < chunk->limit) {
        int ready = (int) TEMP_FAILURE_RETRY(poll(fds, ELEMENTS(fds), chunk->length > 0 ? 0 : -1));
        if (ready <= 0)
            return ready < 0 ? fail(err, -errno, "wait for standard input") : 0;
        if (fds[0].revents)
            return refuse(err, -EPIPE, "the step has ended");

        ssize_t n = buf_read(chunk, STDIN_FILENO);
        if (n == 0)
            return 1;
        if (n < 0 && n != -EAGAIN)
            return fail(err, (int) n, "read standard input");
    }
    return 0;
}

int step_link_feed(const StepLink *link, bool closes, Error *err) {
    autodone(buf) Buf chunk = { .limit = CHUNK_MAX_BYTES };
    bool has_fed = false;

    for (int at_end = 0; !at_end; buf_clear(&chunk)) {
        at_end = read_chunk(link, &chunk, err);
        if (at_end < 0)
            return at_end;

        autoptr(json) Json *control =
            session_stdin_new(link->step_id, buf_string(&chunk), chunk.length, at_end && closes);
        Reason reason;
        int r = step_link_send(link, control, &reason, err);
        if (r < 0)
            return r;
        /* A step that took all of its input may end before it is told that there is no more. */
        if (reason == REASON_STEP_ENDED && has_fed && chunk.length == 0)
            return 0;
        if (reason != REASON_NONE)
            return reason == REASON_STEP_ENDED || reason == REASON_SESSION_ENDED ? -EPIPE : -EIO;
        has_fed = true;
    }
    return 0;
}
