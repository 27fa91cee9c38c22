#include "base/alloc.h"
#include "base/socket.h"
#include "support.h"
#include "worker/session-submission.h"

static const SessionAddress address = { "o", "r", "s" };

/* Makes a worker that knows one session, whose socket takes connections and never answers. */
static void worker_open(Worker *w) {
    autofree char *path = xasprintf("%s/session.sock", test_dir());

    cr_assert_geq(unix_listen(path, 0600), 0);
    *w = (Worker){ 0 };
    cr_assert_geq(sd_event_default(&w->event), 0);
    session_sockets_add(&w->session_sockets, &address, path);
}

static void note_refusal(void *context, const SubmissionOutcome *outcome) {
    *(Refusal *) context = outcome->refusal;
}

/* Returns REFUSAL_NONE if the request was sent. */
static Refusal try_request(Worker *w, const char *text) {
    static const SubmissionHooks hooks = { .on_outcome = note_refusal };
    Refusal refusal = REFUSAL_NONE;
    Submission *submission = strstr(text, "control")
                                 ? session_submission_new_control(w, &address, &hooks, &refusal)
                                 : session_submission_new_step(w, &address, &hooks, &refusal);

    submission_add_text(submission, text, strlen(text));
    submission_submit(submission);
    cr_assert_eq(call_is_active(&submission->call), refusal == REFUSAL_NONE);
    submission_free(submission);
    return refusal;
}

Test(sessions, at_a_limit_only_what_lowers_the_load_gets_through) {
    static const char step[] = "{\"op\":\"artifact_list\",\"args\":{}}";
    autodone(worker) Worker w;

    worker_open(&w);
    w.session_requests = SESSION_REQUESTS_MAX - 1;
    w.session_answer_bytes = SESSION_ANSWERS_MAX_BYTES - 1;
    size_t *const counts[] = { &w.session_requests, &w.session_answer_bytes };

    for (size_t i = 0; i < ELEMENTS(counts); i++) {
        cr_assert_eq(try_request(&w, step), REFUSAL_NONE);
        ++*counts[i];
        cr_assert_eq(try_request(&w, step), REFUSAL_QUEUE_FULL);
        cr_assert_eq(try_request(&w, "{\"control\":\"readStep\",\"id\":\"a\"}"), REFUSAL_QUEUE_FULL);
        cr_assert_eq(try_request(&w, "{\"control\":\"signal\",\"id\":\"a\",\"signal\":\"SIGKILL\"}"),
                     REFUSAL_NONE);
        cr_assert_eq(try_request(&w, "{\"control\":\"close\"}"), REFUSAL_NONE);
        --*counts[i];
    }
    cr_assert_eq(w.session_requests, SESSION_REQUESTS_MAX - 1);
    cr_assert_eq(w.dispatch_bytes, 0);
}

Test(sessions, a_socket_in_use_outlasts_any_number_of_others) {
    autodone(session_sockets) SessionSockets sockets = { 0 };

    session_sockets_add(&sockets, &address, "kept");
    for (unsigned i = 0; i < 2 * SLOTS_MAX; i++) {
        autofree char *id = xasprintf("s%u", i);
        session_sockets_add(&sockets, &(SessionAddress){ "o", "r", id }, id);
        cr_assert_str_eq(session_sockets_find(&sockets, &address), "kept");
    }
    cr_assert_null(session_sockets_find(&sockets, &(SessionAddress){ "o", "r", "s0" }));
    cr_assert_null(session_sockets_find(&sockets, &(SessionAddress){ "other", "r", "s" }));
    cr_assert_null(session_sockets_find(&sockets, &(SessionAddress){ "o", "other", "s" }));
}

static void ignore_count(UNUSED void *context) {
}

Test(sessions, each_takes_a_place_but_never_the_last) {
    Queue queue = { 0 };
    Places places = { .queue = &queue, .concurrency = 3, .recounted = ignore_count };
    static const struct {
        uint64_t asked_usec, sessions, places;
    } counts[] = { { 10, 1, 3 }, { 20, 2, 2 }, { 15, 0, 2 }, { 30, 9, 1 }, { 40, 0, 3 } };

    places_set_host(&places, 4, 0);
    for (size_t i = 0; i < ELEMENTS(counts); i++) {
        autoptr(json) Json *counters = json_new_object();
        json_set_u64(counters, "sessionsOpen", counts[i].sessions);
        places_take_counters(&places, counters, counts[i].asked_usec);
        cr_assert_eq(queue.limits.running, counts[i].places, "count %zu", i);
    }
}
