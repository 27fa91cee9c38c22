#include "base/json-sequence.h"

#include "support.h"

static void collect(Json *value, void *values) {
    json_append(values, value);
}

/* Gives the values as one array, or else "LINE: cause". */
static char *read_in_pieces(const char *text, size_t piece) {
    autoptr(json) Json *values = json_new_array();
    autodone(json_sequence) JsonSequence s = { collect, values, 24 };
    Error err = { 0 };
    int r = 0;

    for (size_t at = 0; r >= 0 && at < strlen(text); at += piece)
        r = json_sequence_feed(&s, text + at, min_u64(piece, strlen(text) - at), &err);
    if (r >= 0)
        r = json_sequence_end(&s, &err);
    return r < 0 ? xasprintf("%d: %s", (int) s.newlines + 1, err.message)
                 : json_to_string(values, JSON_COMPACT);
}

Test(json_sequence, the_outcome_does_not_depend_on_where_the_pieces_end) {
    static const char *const cases[][2] = {
        { "", "[]" },
        { "[]", "[]" },
        { "{}\n{\"a\":\n[1,{}]}{}", "[{},{\"a\":[1,{}]},{}]" },
        { "\xef\xbb\xbf[ {} ,\r\n1,[2],null]\n[true] 3", "[{},1,[2],null,true,3]" },
        { "{\"a\":\"}\\\"]\\\\\"} \"b, c\"", "[{\"a\":\"}\\\"]\\\\\"},\"b, c\"]" },
        { "\"the longest one allowed\"", "1: a value is larger than" },
        { "\"the longest we'd allow\"", "[\"the longest we'd allow\"]" },
        { "[{}\n{}]", "2: a comma or the end" },
        { "[{},]", "1: a value must come before this ']'" },
        { "{},{}", "1: a value must come before this ','" },
        { "[{},\n{}", "2: the text ends within an array" },
        { "{\n}\n{\n\"a\": }", "4: " },
        { "{}\n{\"a\":", "2: " },
        { "{} }", "1: " },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++)
        for (size_t piece = 1; piece <= strlen(cases[i][0]) + 1; piece++) {
            autofree char *outcome = read_in_pieces(cases[i][0], piece);
            cr_assert(startswith(outcome, cases[i][1]), "%s gave %s", cases[i][0], outcome);
        }
}
