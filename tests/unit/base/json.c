#include "base/json-fields.h"
#include "support.h"

static void assert_refused(const char *text, size_t length, const char *cause, size_t offset) {
    Json *json = NULL;
    Error err;

    cr_assert_eq(json_parse(text, length, JSON_LIMITS_DEFAULT, &json, &err), -EINVAL, "%s", text);
    assert_contains(err.message, cause);
    cr_assert_eq(err.offset, offset, "%s: at %zu", text, err.offset);
}

#define REFUSED(literal, cause, offset) assert_refused(literal, sizeof(literal) - 1, cause, offset)

Test(json, refuses_what_yajl_lets_through) {
    REFUSED("{\"a\":1,\"a\":2}", "\"a\" is repeated", 10);
    REFUSED("{\"a\":1,\"\\u0061\":2}", "\"a\" is repeated", 15);
    REFUSED("{\"a\\u0000x\":1}", "NUL in the key", 11);
    REFUSED("\"\xc0\xaf\"", "invalid UTF-8", 1);
    REFUSED("\"\xed\xa0\x80\"", "invalid UTF-8", 1);
    REFUSED("\"\xf4\x90\x80\x80\"", "invalid UTF-8", 1);
    REFUSED("\"\\ud800\"", "lone surrogate", 1);
    REFUSED("\"\\ud800\\u0041\"", "lone surrogate", 1);
    REFUSED("\"x\\udc00\"", "lone surrogate", 2);
    REFUSED("{} \"abc", "trailing text", 3);
    REFUSED("{\v}", "control character", 1);
    REFUSED("{} // why", "no comments", 3);
}

Test(json, names_the_mistakes_that_people_make) {
    REFUSED("", "empty", 0);
    REFUSED("[1,]", "trailing comma", 3);
    REFUSED("{'a':1}", "straight double quotes", 1);
    REFUSED("{\xe2\x80\x9c"
            "a\xe2\x80\x9d:1}",
            "straight double quotes", 1);
    REFUSED("{\"a\":\"b\n}", "line break", 7);
    REFUSED("\xff\xfe{\0}\0", "UTF-16", 0);
    REFUSED("{\0}\0", "UTF-16", 0);
    REFUSED("{\"a\":1", "premature EOF", 6);
}

Test(json, takes_a_byte_order_mark_pairs_and_nul_in_a_value) {
    const char text[] = "\xef\xbb\xbf{\r\n\"a\": \"\\ud83d\\ude00\\u0000\\\\ud800\"}\r\n";
    autoptr(json) Json *json = NULL;

    cr_assert_eq(json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &json, NULL), 0);
    cr_assert_eq(json_get(json, "a")->length, 11);
    cr_assert_arr_eq(json_get(json, "a")->text, "\xf0\x9f\x98\x80\0\\ud800", 11);
}

Test(json, holds_to_its_limits_on_both_sides) {
    const JsonLimits limits = { .depth = 3, .values = 4 };
    const struct {
        const char *text, *cause;
    } cases[] = { { "[[[]]]", NULL },
                  { "[[[[]]]]", "deeper than 3" },
                  { "[1,2,3]", NULL },
                  { "[1,2,3,4]", "more than 4" } };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoptr(json) Json *json = NULL;
        Error err = { "" };
        cr_assert_eq(json_parse(cases[i].text, strlen(cases[i].text), limits, &json, &err) < 0,
                     !!cases[i].cause);
        assert_contains(err.message, cases[i].cause ? cases[i].cause : "");
    }
}

Test(json, reads_every_spelling_of_a_whole_number) {
    const struct {
        const char *text;
        int code;
        uint64_t value;
    } cases[] = {
        { "30000", 0, 30000 },
        { "30000.0", 0, 30000 },
        { "3e4", 0, 30000 },
        { "0.3E+5", 0, 30000 },
        { "300000e-1", 0, 30000 },
        { "-0", 0, 0 },
        { "0e999999999999", 0, 0 },
        { "18446744073709551615", 0, UINT64_MAX },
        { "18446744073709551616", -ERANGE },
        { "1e999999999999999999999", -ERANGE },
        { "1.5", -EINVAL },
        { "-1", -EINVAL },
        { "1e-1", -EINVAL },
        { "30000.0000000000000001", -EINVAL },
        { "'1'", -EINVAL },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoptr(json) Json *json = test_json(cases[i].text);
        uint64_t value = 0;
        cr_assert_eq(json_to_u64(json, &value), cases[i].code, "%s", cases[i].text);
        cr_assert_eq(value, cases[i].value, "%s", cases[i].text);
    }
}

Test(json, writes_one_canonical_form) {
    autoptr(json) Json *json = test_json("{'b': [1, {'z': null, 'y': true}], 'a': '\\u001b\\n'}");
    autofree char *text = json_to_string(json, JSON_CANONICAL);

    cr_assert_str_eq(text, "{\"a\":\"\\u001B\\n\",\"b\":[1,{\"y\":true,\"z\":null}]}");
    cr_assert_str_eq(json_hash(json).text, hash_bytes(text, strlen(text)).text);
}

Test(json, two_values_are_equal_when_their_canonical_forms_are) {
    const char *const texts[] = {
        "null",
        "true",
        "false",
        "1",
        "1.0",
        "'1'",
        "''",
        "'\\u0000a'",
        "'\\u0000b'",
        "[]",
        "{}",
        "[1, 2]",
        "[2, 1]",
        "[[1], 2]",
        "{'': 1}",
        "{'a': 1}",
        "{'b': 1}",
        "{'a': 1, 'b': [{}]}",
        "{'b': [{}], 'a': 1}",
        "{'b': [[]], 'a': 1}",
    };

    for (size_t i = 0; i < ELEMENTS(texts); i++)
        for (size_t j = 0; j < ELEMENTS(texts); j++) {
            autoptr(json) Json *a = test_json(texts[i]), *b = test_json(texts[j]);
            cr_assert_eq(json_equal(a, b), streq(json_hash(a).text, json_hash(b).text), "%s, %s", texts[i],
                         texts[j]);
        }
}

Test(json, any_bytes_become_a_string_that_reads_back) {
    uint64_t seed = 1;

    for (unsigned round = 0; round < 2000; round++) {
        char bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char) test_random(&seed);

        autoptr(json) Json *written = json_new_bytes(bytes, sizeof bytes), *read = NULL;
        autofree char *text = json_to_string(written, JSON_COMPACT);
        cr_assert_eq(json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &read, NULL), 0, "round %u", round);
        cr_assert(json_equal(written, read));
    }
}

typedef struct Sample {
    const char *name;
    uint64_t size;
    const Json *tags;
} Sample;

static const Field sample_fields[] = {
    { "fileName", field_string, offsetof(Sample, name), FIELD_REQUIRED },
    { "size", field_u64, offsetof(Sample, size), FIELD_CLAMP, .min = 1, .max = 10 },
    { "tags", field_strings, offsetof(Sample, tags), .max = 2 },
    { 0 },
};

Test(fields, each_refusal_names_its_place) {
    const char *const cases[][2] = {
        { "{}", "the field \"fileName\" is missing" },
        { "{'file_name': 'a'}", "file_name: unknown field; did you mean \"fileName\"?" },
        { "{'fileNmae': 'a'}", "fileNmae: unknown field; did you mean \"fileName\"?" },
        { "{'env': 1}", "env: unknown field; the fields are fileName, size, tags" },
        { "{'fileName': null}", "fileName: expected a string, not null" },
        { "{'fileName': 'a\\u0000'}", "fileName: must not hold a NUL character" },
        { "{'fileName': 'a', 'size': 0}", "size: expected a whole number of at least 1" },
        { "{'fileName': 'a', 'tags': ['x', 2]}", "tags[1]: expected a string, not a number" },
        { "{'fileName': 'a', 'tags': ['x', 'y', 'z']}", "tags: has 3 items, and the limit is 2" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoptr(json) Json *json = test_json(cases[i][0]);
        Error err;
        cr_assert_eq(json_read_fields(json, sample_fields, &(Sample){ 0 }, &err), -EINVAL);
        cr_assert_str_eq(err.message, cases[i][1]);
    }
}

Test(fields, clamps_and_takes_null_for_absent) {
    autoptr(json) Json *json = test_json("{'fileName': 'a', 'size': 1e30, 'tags': null}");
    Sample sample = { 0 };

    cr_assert_eq(json_read_fields(json, sample_fields, &sample, NULL), 0);
    cr_assert_eq(sample.size, 10);
    cr_assert_null(sample.tags);
}
