#include "shared/browser-steps/steps.h"

#include "support.h"

static int check_args(const Json *args, Error *err) {
    return browser_steps_check(json_get(args, "steps"), json_get(args, "viewport"), err);
}

static int check_step(const char *step, Error *err) {
    autofree char *text = xasprintf("{'steps': [{'action': 'html'}, %s]}", step);
    autoptr(json) Json *args = test_json(text);
    return check_args(args, err);
}

Test(steps, accepts_every_action) {
    static const char *const steps[] = {
        "{'action': 'goto', 'url': 'HTTPS://example.test/', 'waitUntil': 'networkidle', 'timeoutMs': 3e4}",
        "{'action': 'goto', 'url': 'about:blank', 'waitUntil': null}",
        "{'action': 'goto', 'url': 'data:text/html,hello'}",
        "{'action': 'click', 'selector': 'a', 'button': 'right', 'clickCount': 2, 'acceptDialogs': true}",
        "{'action': 'type', 'selector': 'input', 'text': ''}",
        "{'action': 'press', 'key': 'Control+Shift+ArrowLeft'}",
        "{'action': 'waitFor', 'text': 'Saving', 'state': 'hidden'}",
        "{'action': 'waitFor', 'durationMs': 10}",
        "{'action': 'text'}",
        "{'action': 'evaluate', 'expression': 'a => a', 'arg': [1, {}]}",
        "{'action': 'screenshot', 'path': '.hidden/...png', 'fullPage': true}",
        "{'action': 'pdf', 'format': 'A4', 'landscape': true, 'printBackground': true}",
    };
    Error err;

    for (size_t i = 0; i < ELEMENTS(steps); i++)
        cr_assert_eq(check_step(steps[i], &err), 0, "%s: %s", steps[i], err.message);
}

Test(steps, refusals_name_the_place_and_the_cause) {
    static const char *const cases[][2] = {
        { "'goto'", "steps[1]: expected an object" },
        { "{'url': 'about:blank'}", "steps[1]: the field \"action\" is missing" },
        { "{'action': 'fill'}", "steps[1].action: \"fill\" is not one of \"goto\"" },
        { "{'action': 'click'}", "steps[1]: the field \"selector\" is missing" },
        { "{'action': 'click', 'selector': ''}", "steps[1].selector: must not be empty" },
        { "{'action': 'text', 'url': 'about:blank'}", "steps[1].url: unknown field" },
        { "{'action': 'screenshot', 'full_page': true}", "did you mean \"fullPage\"" },
        { "{'action': 'screenshot', 'fullPage': true, 'selector': 'p'}", "not both" },
        { "{'action': 'goto', 'url': 'file:///etc/hosts'}", "steps[1].url: must start with" },
        { "{'action': 'goto', 'url': 'chrome://version'}", "steps[1].url: must start with" },
        { "{'action': 'goto', 'url': 'javascript:1'}", "steps[1].url: must start with" },
        { "{'action': 'goto', 'url': 'about:version'}", "steps[1].url: must start with" },
        { "{'action': 'goto', 'url': 'example.test'}", "steps[1].url: must start with" },
        { "{'action': 'pdf', 'path': '/a.pdf'}", "steps[1].path: is absolute" },
        { "{'action': 'pdf', 'path': 'a/../../b'}", "has a \"..\" part" },
        { "{'action': 'pdf', 'path': 'a/'}", "has an empty part" },
        { "{'action': 'pdf', 'path': 'a\\nb'}", "control character" },
        { "{'action': 'pdf', 'path': '.sandbox/a'}", "below .sandbox/" },
        { "{'action': 'waitFor'}", "exactly one of" },
        { "{'action': 'waitFor', 'selector': 'p', 'url': '**'}", "exactly one of" },
        { "{'action': 'waitFor', 'url': '**', 'state': 'hidden'}", "\"state\" needs" },
        { "{'action': 'press', 'key': 'enter'}",
          "steps[1].key: \"enter\" is not a key; did you mean \"Enter\"" },
        { "{'action': 'press', 'key': 'Control+'}", "is not a key" },
        { "{'action': 'press', 'key': 'F13'}", "is not a key" },
        { "{'action': 'press', 'key': 'a+b'}", "can come before" },
        { "{'action': 'press', 'key': 'Alt+Shift+Meta+Control+Alt+a'}", "\"Alt\" is given twice" },
        { "{'action': 'text', 'timeoutMs': 0}", "steps[1].timeoutMs: expected a whole number of at least 1" },
    };
    Error err;

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        cr_assert_eq(check_step(cases[i][0], &err), -EINVAL, "%s", cases[i][0]);
        assert_contains(err.message, cases[i][1]);
    }
}

Test(steps, limits_hold_on_both_sides) {
    autoptr(json) Json *args = test_json("{'steps': [], 'viewport': {'width': 4096}}");
    Json *steps = json_get(args, "steps");
    Error err;

    cr_assert_eq(check_args(args, &err), -EINVAL);
    assert_contains(err.message, "steps: must not be empty");
    while (steps->count < BROWSER_STEPS_MAX)
        json_append(steps, test_json("{'action': 'text'}"));
    cr_assert_eq(check_args(args, &err), 0);

    json_set_u64(json_get(args, "viewport"), "height", BROWSER_VIEWPORT_MAX + 1);
    cr_assert_eq(check_args(args, &err), -EINVAL);
    assert_contains(err.message, "viewport.height: must be at most 4096");

    json_append(steps, test_json("{'action': 'text'}"));
    cr_assert_eq(check_args(args, &err), -EINVAL);
    assert_contains(err.message, "steps: has 257 items");
}

Test(keys, a_chord_gives_the_keys_of_a_us_keyboard) {
    Chord chord;

    cr_assert_eq(chord_parse("Control++", &chord, NULL), 0);
    cr_assert_eq(chord.count, 2);
    cr_assert_eq(chord.keys[0].modifier, MODIFIER_CONTROL);
    cr_assert_str_eq(chord.keys[1].code, "Equal");
    cr_assert_str_eq(chord.keys[1].text, "+");

    cr_assert_eq(chord_parse("F12", &chord, NULL), 0);
    cr_assert_eq(chord.keys[0].number, 123);
    cr_assert_eq(chord_parse("Space", &chord, NULL), 0);
    cr_assert_str_eq(chord.keys[0].name, " ");
    cr_assert_eq(chord_parse("😀", &chord, NULL), 0);
    cr_assert_str_eq(chord.keys[0].text, "😀");
    cr_assert_str_empty(chord.keys[0].code);
}
