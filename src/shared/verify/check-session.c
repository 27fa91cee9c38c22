/* Checks the fields that tie one result to its session. Whether it has its place in the chain is a question
 * for chain.c. */

#include "shared/verify/checks.h"

#define NONCE_DIGITS 32

static void expect_name(const Check *c, const Name *stated, const char *expected) {
    if (expected && *stated && !streq(*stated, expected))
        find_fault(c, stated, "is not the one that was expected");
}

static void check_expected(const Check *c, const SessionExpectations *e) {
    const Result *r = &c->result;

    expect_name(c, &r->org_id, e->org_id);
    expect_name(c, &r->run_id, e->run_id);
    expect_name(c, c->form & IN_CHAIN ? &r->session_id : &r->id, e->session_id);
    if (c->form == IN_STEP)
        expect_name(c, &r->id, e->step_id);
    if (e->request_hash && r->request_hash && !streq(r->request_hash, e->request_hash->text))
        find_fault(c, &r->request_hash, "is not the hash of the request's bytes");
}

static void check_place(const Check *c) {
    const Result *r = &c->result;
    bool is_first = c->form == IN_OPENING;

    if (r->sequence.known && is_first != (r->sequence.value == 0))
        find_fault(c, &r->sequence, is_first ? "is not 0" : "is 0, which is the opening's");
    if (is_first != !r->previous)
        find_fault(c, &r->previous, is_first ? "is set, where nothing comes before" : "is null");
}

static void check_opening(const Check *c) {
    const Result *r = &c->result;

    if (!c->ok)
        find_fault(c, &r->status, "is not ok, so no session was opened");
    if (r->nonce && (strspn(r->nonce, "0123456789abcdef") != NONCE_DIGITS || r->nonce[NONCE_DIGITS]))
        find_fault(c, &r->nonce, "is not %d hex digits", NONCE_DIGITS);
}

static void check_step(const Check *c) {
    const Result *r = &c->result;

    if (r->input.bytes > 0 && !r->input.hash)
        find_fault(c, &r->input.hash, "is null, where there was input");
}

static void check_ending(const Check *c, const SessionEnd *end) {
    static const char *const orderly[] = { "close", "idle", NULL };

    if (end->records == 0)
        find_fault(c, &end->records, "is 0, where the opening has a record");
    if (c->ok && end->ended_by && !list_find(orderly, end->ended_by))
        find_fault(c, &end->ended_by, "does not go with the status ok");
}

void check_session(const Check *c) {
    const Result *r = &c->result;

    check_expected(c, c->session);
    if (c->form & IN_CHAIN)
        check_place(c);
    if (c->form & (IN_OPENING | IN_SAVE)) {
        if (r->op && !streq(r->op, SESSION_OP))
            find_fault(c, &r->op, "is not session");
        if (r->id && r->session_id && !streq(r->id, r->session_id))
            find_fault(c, &r->id, "is not the sessionId");
    }
    if (c->form == IN_OPENING)
        check_opening(c);
    if (c->form == IN_STEP)
        check_step(c);
    if (c->form == IN_CLOSING && r->session.present)
        check_ending(c, &r->session);
}
