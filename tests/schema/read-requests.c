/* Gives each line of standard input to the supervisor's request reader, and prints the result that a refusal
 * would get, or null. With --reasons it prints one result for each reason. */

#include <stdio.h>

#include "shared/protocol/control.h"
#include "shared/protocol/result.h"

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

int main(int argc, char **argv) {
    autofree char *line = NULL;
    size_t allocated = 0;

    if (argc > 1 && streq(argv[1], "--reasons")) {
        for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
            print_line(result_new(NULL, reason, "why"));
        return EXIT_SUCCESS;
    }
    for (ssize_t length; (length = getline(&line, &allocated, stdin)) > 0;)
        print_line(refusal_of(line, (size_t) length));
    return EXIT_SUCCESS;
}
