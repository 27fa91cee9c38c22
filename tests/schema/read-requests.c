/* Gives each line of standard input to the supervisor's request reader, and prints the result that a refusal
 * would get, or null. With --session the reader is a session's, which was opened with /sandbox/bin/true. With
 * --reasons it prints one result for each reason. */

#include <stdio.h>

#include "shared/protocol/control.h"
#include "shared/protocol/result.h"
#include "shared/protocol/session-request.h"

static void print_line(Json *json) {
    autofree char *text = json_to_string(json, JSON_COMPACT);
    puts(text);
    json_free(json);
}

static Json *refusal_of(const char *text, size_t length) {
    autoptr(json) Json *document = NULL;
    autodone(dispatch) Dispatch dispatch = { 0 };
    Verdict verdict = { 0 };
    Control control;
    Hash hash;

    int r = request_parse(text, length, &document, &hash, &verdict);
    if (r >= 0)
        r = is_control(document) ? control_read(document, &control, &verdict)
                                 : dispatch_read(move_ptr(&document), &hash, false, &dispatch, &verdict);
    return r < 0 ? result_new(&dispatch.identity, verdict.reason, verdict.err.message) : json_new_null();
}

static Json *session_refusal_of(const char *text, size_t length) {
    autoptr(json) Json *document = NULL, *allowed = json_new_array();
    autodone(dispatch) Dispatch step = { 0 };
    const Shape opened = { OP_SESSION, NETWORK_PROXY_ONLY, allowed };
    Verdict verdict = { 0 };
    SessionControl control;
    Hash hash;

    json_append(allowed, json_new_string("/sandbox/bin/true"));
    int r = request_parse(text, length, &document, &hash, &verdict);
    if (r >= 0)
        r = is_control(document) ? session_control_read(document, &control, &verdict)
                                 : step_read(move_ptr(&document), &hash, &opened, false, &step, &verdict);
    return r < 0 ? session_refusal_new(&(SessionAddress){ "o", "r", "s" }, step.identity.id, verdict.reason,
                                       verdict.err.message)
                 : json_new_null();
}

int main(int argc, char **argv) {
    autofree char *line = NULL;
    size_t allocated = 0;
    bool is_session = argc > 1 && streq(argv[1], "--session");

    if (argc > 1 && streq(argv[1], "--reasons")) {
        for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
            print_line(result_new(NULL, reason, "why"));
        return EXIT_SUCCESS;
    }
    for (ssize_t length; (length = getline(&line, &allocated, stdin)) > 0;)
        print_line((is_session ? session_refusal_of : refusal_of)(line, (size_t) length));
    return EXIT_SUCCESS;
}
