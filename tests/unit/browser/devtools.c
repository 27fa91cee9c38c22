#include "inside/browser/page.h"
#include "support.h"

static Page page;

static void set_up(void) {
    page_init(&page, (Viewport){ 800, 600 });
}

static void tear_down(void) {
    page_done(&page);
}

TestSuite(devtools, .init = set_up, .fini = tear_down);

static int feed(const char *message, Error *err) {
    return devtools_feed(&page.devtools, message, strlen(message) + 1, err);
}

/* Feeds an event from the tab whose DevTools sessionId is "S". */
static void event(const char *method, const char *params) {
    autoptr(json) Json *message = PARAMS("method", json_new_string(method), "sessionId", json_new_string("S"),
                                         "params", test_json(params));
    autofree char *text = json_to_string(message, JSON_COMPACT);
    cr_assert_eq(feed(text, NULL), 0);
}

static const Tab *attach(void) {
    event("Target.attachedToTarget", "{'sessionId': 'S', 'targetInfo': {'targetId': 'F', 'openerId': 'O'}}");
    return tabs_current(&page.tabs);
}

static bool was_sent(const char *text) {
    return memmem(page.devtools.outgoing.data, page.devtools.outgoing.length, text, strlen(text));
}

Test(devtools, finds_its_reply_wherever_the_stream_is_cut) {
    for (size_t cut = 0; cut < 64; cut++) {
        autodone(buf) Buf stream = { 0 };
        autoptr(json) Json *result = NULL;

        devtools_ask(&page.devtools, NULL, "Any.thing", NULL);
        buf_printf(&stream, "{\"id\":%zu,\"result\":{\"late\":true}}", cut);
        buf_append(&stream, "", 1);
        buf_printf(&stream, "{\"id\":%zu,\"result\":{\"text\":\"Zoë\"}}", cut + 1);
        buf_append(&stream, "", 1);
        cr_assert_eq(devtools_feed(&page.devtools, stream.data, cut, NULL), 0);
        cr_assert_eq(devtools_feed(&page.devtools, stream.data + cut, stream.length - cut, NULL), 0);
        cr_assert_eq(devtools_take_result(&page.devtools, &result, NULL), 0);
        cr_assert_str_eq(json_string(json_get(result, "text")), "Zoë");
    }
}

Test(devtools, half_a_surrogate_pair_becomes_the_replacement_character) {
    char text[] = "\"\\ud83d \\ud83d\\ude00 \\ude00 \\\\ud83d \xff\"";
    autoptr(json) Json *string = NULL;

    cr_assert_eq(devtools_parse(text, strlen(text), JSON_LIMITS_DEFAULT, &string, NULL), 0);
    cr_assert_str_eq(string->text, "\uFFFD 😀 \uFFFD \\ud83d \uFFFD");
}

Test(devtools, a_broken_event_is_dropped_and_a_broken_reply_is_an_error) {
    Error err;

    cr_assert_eq(feed("{\"method\":\"Network.x\",\"params\":{\"a\":1,\"a\":2}}", &err), 0);
    cr_assert_eq(feed("{\"id\":1,\"result\":{", &err), -EBADMSG);
}

Test(devtools, a_message_has_a_limit) {
    static char chunk[MIB];
    Error err;

    memset(chunk, ' ', sizeof chunk);
    for (size_t fed = 0; fed < DEVTOOLS_MESSAGE_MAX_BYTES; fed += sizeof chunk)
        cr_assert_eq(devtools_feed(&page.devtools, chunk, sizeof chunk, &err), 0);
    cr_assert_eq(devtools_feed(&page.devtools, chunk, 1, &err), -EMSGSIZE);
}

Test(devtools, only_the_main_frame_and_its_own_document_count) {
    const Tab *tab = attach();

    event("Network.responseReceived", "{'frameId': 'F', 'loaderId': 'L', 'type': 'Document', 'response': "
                                      "{'url': 'http://a/', 'status': 404}}");
    event("Network.responseReceived", "{'frameId': 'F', 'loaderId': 'L', 'type': 'Image', 'response': "
                                      "{'url': 'http://a/i', 'status': 200}}");
    event("Page.frameNavigated",
          "{'frame': {'id': 'F', 'loaderId': 'L', 'url': 'http://a/', 'urlFragment': '#b'}}");
    event("Page.frameNavigated", "{'frame': {'id': 'child', 'loaderId': 'M', 'url': 'http://ad/'}}");
    event("Page.lifecycleEvent", "{'frameId': 'F', 'loaderId': 'earlier', 'name': 'load'}");
    event("Page.frameStoppedLoading", "{'frameId': 'child'}");
    cr_assert_str_eq(tab->url, "http://a/#b");
    cr_assert_eq(tab->response.status, 404);
    cr_assert_eq(tab->state, LOAD_COMMIT);

    event("Page.lifecycleEvent", "{'frameId': 'F', 'loaderId': 'L', 'name': 'load'}");
    cr_assert_eq(tab->state, LOAD_COMPLETE);
}

Test(devtools, a_crash_ends_the_wait) {
    Error err;

    attach();
    event("Inspector.targetCrashed", "{}");
    cr_assert_eq(page_call(&page, "Any.thing", NULL, NULL, &err), -ESRCH);
    cr_assert_str_eq(err.message, "the page crashed");
}

Test(devtools, tabs_past_the_limit_are_closed) {
    while (page.tabs.count < TABS_MAX)
        attach();
    cr_assert_not(was_sent("Target.closeTarget"));
    attach();
    cr_assert(was_sent("Target.closeTarget"));
    cr_assert_eq(page.tabs.count, TABS_MAX);
}

Test(devtools, dialogs_past_the_limit_are_answered_and_not_listed) {
    for (size_t i = 0; i <= DIALOGS_MAX; i++) {
        buf_clear(&page.devtools.outgoing);
        event("Page.javascriptDialogOpening", "{'type': 'confirm', 'message': 'Sure?'}");
        cr_assert(was_sent("\"accept\":false"));
    }
    cr_assert_eq(page.tabs.dialogs->count, DIALOGS_MAX);
}
