#include "supervisor/session/save.h"

#include <malloc.h>

#include "base/clock.h"
#include "supervisor/operations/report.h"
#include "supervisor/operations/saving.h"
#include "supervisor/sandbox/lanes.h"
#include "supervisor/session/chain.h"

/* A task cannot freeze while its I/O waits in the throttle. */
#define FREEZE_SEC 30
#define FREEZE_POLL_USEC 500
#define LOCK_WAIT_USEC (60 * USEC_PER_SEC)

static int freeze(Operation *op) {
    StoreWait wait = { op->s, now_usec() + FREEZE_SEC * USEC_PER_SEC };
    Waiter waiter = store_waiter(&wait);
    int r;

    while ((r = lanes_freeze(op->box->limiter, op->box->proc_fd)) == 0)
        if (waiter.wait(waiter.context, FREEZE_POLL_USEC) < 0)
            return wait.stop.reason != REASON_TIMEOUT
                       ? operation_fail_waiting(op, &wait)
                       : operation_fail(op, REASON_TIMEOUT,
                                        "a step had not paused after %d s, so nothing was saved; try again",
                                        FREEZE_SEC);
    return r < 0 ? operation_fail(op, REASON_SANDBOX_SETUP_FAILED, "freeze the steps: %s", strerror(-r)) : 0;
}

static void thaw(Session *session) {
    const Sandbox *box = session->op->box;

    int r = lanes_thaw(box->limiter, box->proc_fd);
    if (r < 0)
        session_end(session, ENDING_FAILURE, REASON_SANDBOX_SETUP_FAILED, "thaw the steps: %s", strerror(-r));
}

/* With no step running, the sandbox holds only processes of ours, which need no freezing. */
static void save(Session *session, bool closes) {
    Operation *op = session->op;
    bool is_live = session->step_count > 0;

    op->time_left_usec = LOCK_WAIT_USEC;
    if (!is_live || freeze(op) >= 0)
        saving_live(op, closes ? SAVE_LAST : is_live ? SAVE_AMID_STEPS : SAVE_AT_REST);
    if (closes && op->verdict.reason == REASON_NONE) {
        session->has_saved_for_close = true;
        session_end(session, ENDING_CLOSE, REASON_NONE, "the session was closed");
    }
    if (is_live)
        thaw(session);
}

/* The session's operation has held the outcome of this save, and is made ready for the next. */
static Json *record_save(Session *session, uint64_t began_usec) {
    Operation *op = session->op;
    autodone(keep) Keep keep = { 0 };
    Result result = report_save(op, &keep);

    result.duration_ms = count_of((now_usec() - began_usec) / USEC_PER_MSEC);
    Json *document = chain_append(session, FORM_SAVE, &result);

    op->verdict = (Verdict){ 0 };
    strv_done(&op->limits_hit);
    saving_done(&op->saving);
    (void) malloc_trim(0);
    return document;
}

Json *session_save(Session *session) {
    uint64_t began_usec = now_usec();

    save(session, false);
    return record_save(session, began_usec);
}

Json *session_save_and_close(Session *session) {
    uint64_t began_usec = now_usec();

    save(session, true);
    return session->has_saved_for_close ? NULL : record_save(session, began_usec);
}

void session_save_at_end(Session *session) {
    session->op->time_left_usec = session->saves_at_end ? LOCK_WAIT_USEC : 0;
    if (!session->has_saved_for_close)
        saving_live(session->op, session->saves_at_end ? SAVE_LAST : SAVE_LOGS_ONLY);
}
