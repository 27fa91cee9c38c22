#include "shared/protocol/dispatch.h"
#include "shared/protocol/frame.h"
#include "shared/protocol/names.h"
#include "support.h"

#define EXEC \
    "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/true'], 'args': {'argv': ['/sandbox/bin/true']"
#define WRITE "'op': 'artifact_write', 'args': {'content': '', 'path': "

/* A valid dispatch, with these members in place of its own. */
static Reason read_with(const char *members, Dispatch *d, Verdict *verdict) {
    autofree char *wrapped = xasprintf("{%s}", members);
    autoptr(json) Json *changes = test_json(wrapped);
    autoptr(json) Json *request =
        test_json("{'id': 'a', 'orgId': 'o', 'runId': 'r', 'correlationId': 'c', 'network': 'off',"
                  "'op': 'artifact_read', 'allowedExecutables': [], 'args': {'path': 'f'}}");
    JSON_FOREACH (member, changes)
        json_set(request, member->key, json_copy(member));

    autofree char *text = json_to_string(request, JSON_PRETTY);
    *verdict = (Verdict){ 0 };
    cr_assert_eq(dispatch_parse(text, strlen(text), false, d, verdict) < 0, verdict->reason != REASON_NONE);
    return verdict->reason;
}

Test(dispatch, each_refusal_has_its_reason_and_cause) {
    const struct {
        const char *members;
        Reason reason;
        const char *cause;
    } cases[] = {
        { "'env': {}", REASON_INVALID_REQUEST, "env: unknown field" },
        { "'org_id': 'o'", REASON_INVALID_REQUEST, "did you mean \"orgId\"" },
        { "'Network': 'off'", REASON_INVALID_REQUEST, "did you mean \"network\"" },
        { "'network': 'host'", REASON_INVALID_REQUEST, "not one of \"off\", \"proxy-only\"" },
        { "'runId': '../x'", REASON_INVALID_REQUEST, "runId: must match" },
        { "'orgId': '.staging'", REASON_INVALID_REQUEST, "orgId: must match" },
        { "'timeoutMs': '30'", REASON_INVALID_REQUEST, "timeoutMs: expected a number" },
        { "'timeoutMs': 0", REASON_INVALID_REQUEST, "at least 1" },
        { "'op': 'shell'", REASON_UNKNOWN_OPERATION, "\"shell\"" },
        { "'allowedExecutables': ['/sandbox/bin/true']", REASON_EXECUTABLE_NOT_ALLOWED, "must be empty" },
        { "'op': 'exec_argv'", REASON_EXECUTABLE_NOT_ALLOWED, "at least one" },
        { "'op': 'exec_argv', 'allowedExecutables': ['true']", REASON_EXECUTABLE_NOT_ALLOWED,
          "not of the form" },
        { "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/*']", REASON_EXECUTABLE_NOT_ALLOWED,
          "not of the form" },
        { "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/../bin/true']",
          REASON_EXECUTABLE_NOT_ALLOWED, "not of the form" },
        { "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/a'], 'args': {'argv': ['a']}",
          REASON_EXECUTABLE_NOT_ALLOWED, "argv[0]" },
        { "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/a'], 'args': {'argv': ['/sandbox/bin/a', "
          "'\\u0000']}",
          REASON_INVALID_REQUEST, "args.argv[1]: must not hold a NUL" },
        { EXEC ", 'stdin': '', 'stdinBase64': ''}", REASON_INVALID_REQUEST, "not both" },
        { EXEC ", 'stdinBase64': '!'}", REASON_INVALID_REQUEST, "not valid base64" },
        { EXEC ", 'egress': []}", REASON_INVALID_REQUEST, "needs network" },
        { EXEC ", 'cwd': '/etc'}", REASON_PATH_NOT_ALLOWED, "args.cwd" },
        { EXEC ", 'cwd': '/workspace/output/../..'}", REASON_PATH_NOT_ALLOWED, "\"..\"" },
        { EXEC ", 'inputs': ['/']}", REASON_PATH_NOT_ALLOWED, "is absolute" },
        { EXEC ", 'checkout': ['.sandbox/']}", REASON_PATH_NOT_ALLOWED, "can only be read" },
        { WRITE "'a/../b'}", REASON_PATH_NOT_ALLOWED, "\"..\"" },
        { WRITE "'a//b'}", REASON_PATH_NOT_ALLOWED, "empty part" },
        { WRITE "'a\\nb'}", REASON_PATH_NOT_ALLOWED, "control character" },
        { WRITE "'a\\u0000b'}", REASON_PATH_NOT_ALLOWED, "NUL" },
        { WRITE "'a/'}", REASON_PATH_NOT_ALLOWED, "names a folder" },
        { WRITE "''}", REASON_PATH_NOT_ALLOWED, "names no file" },
        { WRITE "'./.sandbox/logs/x'}", REASON_PATH_NOT_ALLOWED, "can only be read" },
        { "'args': {'path': 'f', 'length': 16777217}", REASON_INVALID_REQUEST, "at most 16 MiB" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autodone(dispatch) Dispatch d;
        Verdict verdict;
        cr_assert_eq(read_with(cases[i].members, &d, &verdict), cases[i].reason, "%s: %s", cases[i].members,
                     verdict.err.message);
        assert_contains(verdict.err.message, cases[i].cause);
        cr_assert_str_eq(d.identity.id, "a");
    }
}

Test(dispatch, paths_come_out_tidy) {
    autodone(dispatch) Dispatch d;
    Verdict verdict;

    cr_assert_eq(
        read_with(
            EXEC
            ", 'cwd': './repo/', 'inputs': ['./a', 'b/./c/', '.'], 'stdinBase64': 'AGE='}, 'timeoutMs': 3e4",
            &d, &verdict),
        REASON_NONE);
    autofree char *inputs = strv_join(&d.args.inputs, " ");
    cr_assert_str_eq(inputs, "a b/c/ /");
    cr_assert_str_eq(d.args.cwd, "/workspace/output/repo");
    cr_assert_eq(d.args.data_length, 2);
    cr_assert_eq(d.timeout_ms, 30000);
    cr_assert_eq(d.stdio_max_bytes, NOT_GIVEN);
}

Test(dispatch, takes_4096_arguments_and_no_more) {
    for (unsigned count = ARGUMENTS_MAX; count <= ARGUMENTS_MAX + 1; count++) {
        autodone(buf) Buf members = { 0 };
        autodone(dispatch) Dispatch d;
        Verdict verdict;

        buf_append_string(&members, "'op': 'exec_argv', 'allowedExecutables': ['/sandbox/bin/a'], 'args': "
                                    "{'argv': ['/sandbox/bin/a'");
        for (unsigned i = 1; i < count; i++)
            buf_append_string(&members, ",''");
        buf_append_string(&members, "]}");
        cr_assert_eq(read_with(members.data, &d, &verdict),
                     count > ARGUMENTS_MAX ? REASON_INVALID_REQUEST : REASON_NONE);
    }
}

Test(dispatch, the_hash_covers_the_object_and_nothing_around_it) {
    const char text[] = "\xef\xbb\xbf \n{\"a\": 1}\r\n";
    autoptr(json) Json *document = NULL;
    Verdict verdict;
    Hash hash;

    cr_assert_eq(request_parse(text, strlen(text), &document, &hash, &verdict), 0);
    cr_assert_str_eq(hash.text, hash_bytes("{\"a\": 1}", 8).text);
}

Test(names, ids_are_128_bytes_at_most) {
    char id[ID_MAX_BYTES + 2] = "";

    memset(id, 'a', ID_MAX_BYTES);
    cr_assert(id_is_valid(id));
    id[ID_MAX_BYTES] = 'a';
    cr_assert_not(id_is_valid(id));
    cr_assert_not(id_is_valid(""));
}

Test(frame, finds_the_same_end_however_the_bytes_arrive) {
    const char text[] = "\xef\xbb\xbf\r\n{\"a\": \"}\\\"{\\\\\", \"b\": [{}, \"/\"]\n}{\"next\": 1}";
    size_t end = (size_t) (strstr(text, "{\"next") - text);
    uint64_t seed = 7;

    for (unsigned round = 0; round < 200; round++) {
        Frame frame = { 0 };
        size_t arrived = 0;
        while (!frame_scan(&frame, text, arrived)) {
            cr_assert_lt(arrived, end);
            arrived = min_u64(arrived + 1 + test_random(&seed) % 5, sizeof text - 1);
        }
        cr_assert_eq(frame.end, end);
    }
}

Test(status, every_reason_has_a_name_of_its_own) {
    for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++) {
        cr_assert_eq(reason_from_name(reason_name(reason)), reason);
        cr_assert_eq(reason_status(reason) == STATUS_OK, reason == REASON_NONE);
    }
}
