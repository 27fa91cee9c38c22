#include "supervisor/operations/capture.h"
#include "shared/protocol/result.h"
#include "support.h"

static Json *report_of(const Capture *c) {
    autodone(keep) Keep keep = { 0 };
    Result result = result_start(NULL, REASON_NONE, NULL);

    capture_report(c, &keep, &result);
    return result_write(&result);
}

static void add(Capture *c, Stream stream, const char *text) {
    capture_add(c, stream, text, strlen(text));
}

Test(capture, the_cap_is_shared_and_exact) {
    autodone(capture) Capture c = { .cap = 6 };

    add(&c, STREAM_OUT, "abcd");
    add(&c, STREAM_ERR, "12");
    cr_assert_not(capture_overflowed(&c));
    add(&c, STREAM_ERR, "3");
    cr_assert(capture_overflowed(&c));

    autoptr(json) Json *result = report_of(&c);
    autoptr(json) Json *expected = test_json(
        "{'stdout': 'abcd', 'stdoutBytes': 4, 'stderr': '12', 'stderrBytes': 3, 'stdioTruncated': true}");
    JSON_FOREACH (field, expected)
        cr_assert(json_equal(json_get(result, field->key), field), "%s", field->key);
}

Test(capture, a_flood_on_one_stream_does_not_cost_the_other_its_error) {
    autodone(capture) Capture c = { .cap = 12, .keeps_end = true };

    add(&c, STREAM_OUT, "start");
    for (unsigned i = 0; i < 1000; i++)
        add(&c, STREAM_OUT, "....");
    add(&c, STREAM_OUT, "end");
    add(&c, STREAM_ERR, "oops");

    autoptr(json) Json *result = report_of(&c);
    cr_assert_str_eq(json_string(json_get(result, "stdout")), "star.end");
    cr_assert_str_eq(json_string(json_get(result, "stderr")), "oops");
    cr_assert_eq(json_u64_or(json_get(result, "stdoutBytes"), 0), 4008);
}

Test(capture, a_cut_never_splits_a_character) {
    for (uint64_t cap = 0; cap < 24; cap++)
        for (int keeps_end = 0; keeps_end <= 1; keeps_end++) {
            autodone(capture) Capture c = { .cap = cap, .keeps_end = keeps_end };
            for (unsigned i = 0; i < 20; i++)
                add(&c, STREAM_OUT, "\xe2\x82\xac");

            autoptr(json) Json *result = report_of(&c);
            cr_assert(json_is(json_get(result, "stdoutBase64"), JSON_NULL));
            cr_assert_leq(json_get(result, "stdout")->length, cap);
            cr_assert_geq(json_get(result, "stdout")->length + 4, cap);
        }
}

Test(capture, events_and_result_both_give_the_exact_bytes) {
    uint64_t seed = 3;

    for (unsigned round = 0; round < 300; round++) {
        autodone(capture) Capture c = { .cap = 1000, .keeps_end = round % 2 };
        autodone(buf) Buf sent = { 0 }, announced = { 0 }, reported = { 0 };

        for (unsigned i = 0; i <= 40; i++) {
            uint64_t bytes = test_random(&seed);
            size_t length = 1 + test_random(&seed) % sizeof bytes;
            buf_append(&sent, &bytes, length);
            capture_add(&c, STREAM_OUT, (const char *) &bytes, length);

            autoptr(json) Json *event = capture_next_event(&c, STREAM_OUT, i == 40);
            result_stream_bytes(event, "data", &announced);
        }
        autoptr(json) Json *result = report_of(&c);
        result_stream_bytes(result, "stdout", &reported);
        cr_assert(announced.length == sent.length && reported.length == sent.length);
        cr_assert_arr_eq(announced.data, sent.data, sent.length);
        cr_assert_arr_eq(reported.data, sent.data, sent.length);
    }
}
