#include "inside/browser/tabs.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

Id id_from_json(const Json *json) {
    Id id = { "" };
    if (json_string(json))
        (void) snprintf(id.text, sizeof id.text, "%s", json->text);
    return id;
}

Json *page_text(const Json *json) {
    if (!json_string(json))
        return json_new_null();
    size_t length = min_u64(json->length, PAGE_TEXT_MAX_BYTES);
    return json_new_bytes(json->text, length - utf8_incomplete_tail(json->text, length));
}

void tabs_done(Tabs *tabs) {
    while (tabs->count > 0)
        free(tabs->items[--tabs->count].url);
    json_free(move_ptr(&tabs->dialogs));
}

void tabs_begin_step(Tabs *tabs, bool accept_dialogs) {
    tabs->accept_dialogs = accept_dialogs;
    for (size_t i = 0; i < tabs->count; i++)
        tabs->items[i].fresh = false;
}

Tab *tabs_current(Tabs *tabs) {
    return tabs->count > 0 ? &tabs->items[tabs->count - 1] : NULL;
}

Tab *tabs_find(Tabs *tabs, const char *session) {
    for (size_t i = 0; i < tabs->count; i++)
        if (streq(tabs->items[i].session.text, session))
            return &tabs->items[i];
    return NULL;
}

static bool member_is(const Json *object, const char *key, const char *text) {
    return streq(json_string(json_find(object, key)), text);
}

static void tab_configure(Tabs *tabs, const char *session) {
    static const char *const switches[] = { "Page.setLifecycleEventsEnabled",
                                            "Page.setInterceptFileChooserDialog",
                                            "Emulation.setFocusEmulationEnabled" };
    Devtools *devtools = tabs->devtools;
    uint64_t width = tabs->viewport.width, height = tabs->viewport.height;

    devtools_send(devtools, session, "Page.enable", NULL);
    devtools_send(devtools, session, "Page.bringToFront", NULL);
    for (size_t i = 0; i < ELEMENTS(switches); i++)
        devtools_send(devtools, session, switches[i], PARAMS("enabled", json_new_bool(true)));
    /* We want only the statuses of responses, so the browser need not keep their bodies. */
    devtools_send(devtools, session, "Network.enable",
                  PARAMS("maxTotalBufferSize", json_new_u64(0), "maxPostDataSize", json_new_u64(1)));
    devtools_send(devtools, session, "Emulation.setDeviceMetricsOverride",
                  PARAMS("width", json_new_u64(width), "height", json_new_u64(height), "screenWidth",
                         json_new_u64(width), "screenHeight", json_new_u64(height), "deviceScaleFactor",
                         json_new_u64(1), "mobile", json_new_bool(false)));
}

/* A new tab is paused until we let it run, so none of its events is missed. */
static void on_attached(Tabs *tabs, const Json *params) {
    Id session = id_from_json(json_get(params, "sessionId"));
    Id target = id_from_json(json_find(params, "targetInfo.targetId"));
    bool opened_by_page = json_find(params, "targetInfo.openerId");
    /* A tab without an opener is closed, unless it is the first. A middle click opens such a tab in the
     * background, and no step could switch to it. */
    bool wanted = tabs->count == 0 || (opened_by_page && tabs->count < TABS_MAX);

    if (wanted) {
        tabs->items[tabs->count++] = (Tab){
            .session = session,
            .frame = target,
            .url = xstrdup("about:blank"),
            .state = LOAD_COMPLETE,
            .announced_usec = opened_by_page ? now_usec() : 0,
        };
        tab_configure(tabs, session.text);
    }
    devtools_send(tabs->devtools, session.text, "Runtime.runIfWaitingForDebugger", NULL);
    if (!wanted)
        devtools_send(tabs->devtools, NULL, "Target.closeTarget",
                      PARAMS("targetId", json_new_string(target.text)));
}

static void on_detached(Tabs *tabs, const Json *params) {
    Tab *tab = tabs_find(tabs, json_string(json_get(params, "sessionId")));
    if (!tab)
        return;

    free(tab->url);
    tabs->count--;
    memmove(tab, tab + 1, (size_t) (tabs->items + tabs->count - tab) * sizeof *tab);
    if (tabs->count > 0)
        devtools_send(tabs->devtools, tabs_current(tabs)->session.text, "Page.bringToFront", NULL);
}

/* A dialog stops its page until it is answered. */
static void on_dialog(Tabs *tabs, const char *session, const Json *params) {
    bool accept = tabs->accept_dialogs || member_is(params, "type", "beforeunload");
    Json *answer = PARAMS("accept", json_new_bool(accept));

    if (json_string(json_get(params, "defaultPrompt")))
        json_set(answer, "promptText", page_text(json_get(params, "defaultPrompt")));
    devtools_send(tabs->devtools, session, "Page.handleJavaScriptDialog", answer);

    if (!tabs->dialogs)
        tabs->dialogs = json_new_array();
    if (tabs->dialogs->count < DIALOGS_MAX)
        json_append(tabs->dialogs, PARAMS("type", page_text(json_get(params, "type")), "message",
                                          page_text(json_get(params, "message"))));
}

static void set_url(Tab *tab, const Json *url, const Json *fragment) {
    free(tab->url);
    tab->url =
        xasprintf("%s%s", json_string(url) ? url->text : "", json_string(fragment) ? fragment->text : "");
}

static void on_announced(Tab *tab, const Json *params) {
    if (member_is(params, "disposition", "currentTab"))
        tab->announced_usec = now_usec();
}

static void on_started(Tab *tab, UNUSED const Json *params) {
    tab->announced_usec = 0;
    tab->navigating = true;
}

/* Loading has stopped. A navigation that brings no document, such as a download or status 204, also ends with
 * this event. */
static void on_stopped(Tab *tab, UNUSED const Json *params) {
    tab->navigating = false;
    if (tab->state < LOAD_COMPLETE)
        tab->state = LOAD_COMPLETE;
}

static void on_committed(Tab *tab, const Json *params) {
    const Json *frame = json_get(params, "frame"), *unreachable = json_get(frame, "unreachableUrl");
    Id loader = id_from_json(json_get(frame, "loaderId"));

    set_url(tab, unreachable ? unreachable : json_get(frame, "url"), json_get(frame, "urlFragment"));
    tab->response = streq(tab->next.loader.text, loader.text) ? tab->next : (Response){ .loader = loader };
    tab->unreachable = unreachable;
    tab->state = LOAD_COMMIT;
    tab->fresh = true;
    tab->announced_usec = 0;
    tab->navigating = false;
}

static void on_moved_within(Tab *tab, const Json *params) {
    set_url(tab, json_get(params, "url"), NULL);
    tab->announced_usec = 0;
}

static void on_lifecycle(Tab *tab, const Json *params) {
    static const char *const names[] = {
        [LOAD_DOM] = "DOMContentLoaded", [LOAD_COMPLETE] = "load", [LOAD_NETWORK_IDLE] = "networkIdle"
    };

    for (LoadState state = tab->state + 1; state <= LOAD_NETWORK_IDLE; state++)
        if (member_is(params, "name", names[state]) &&
            member_is(params, "loaderId", tab->response.loader.text))
            tab->state = state;
}

static void on_request(Tab *tab, const Json *params) {
    if (!member_is(params, "type", "Document"))
        return;
    tab->next = (Response){ .loader = id_from_json(json_get(params, "loaderId")) };
    on_started(tab, params);
}

static void on_response(Tab *tab, const Json *params) {
    const char *url = json_string(json_find(params, "response.url"));

    /* The browser makes up a status for a data: URL. */
    if (member_is(params, "type", "Document") && url && startswith(url, "http"))
        tab->next = (Response){ .loader = id_from_json(json_get(params, "loaderId")),
                                .status = json_u64_or(json_find(params, "response.status"), 0) };
}

/* Called when the request for the next document fails. That request's id is the same as its loader's. */
static void on_load_failed(Tab *tab, const Json *params) {
    const char *error = json_string(json_get(params, "errorText"));

    (void) snprintf(tab->next.error, sizeof tab->next.error, "%s", error ? error : "");
    if (json_is_true(json_get(params, "canceled")))
        tab->navigating = false;
}

static const struct {
    const char *method;
    const char *frame_key;
    void (*handle)(Tab *tab, const Json *params);
} main_frame_events[] = {
    { "Page.frameRequestedNavigation", "frameId", on_announced },
    { "Page.frameStoppedLoading", "frameId", on_stopped },
    { "Page.frameNavigated", "frame.id", on_committed },
    { "Page.navigatedWithinDocument", "frameId", on_moved_within },
    { "Page.lifecycleEvent", "frameId", on_lifecycle },
    { "Network.requestWillBeSent", "frameId", on_request },
    { "Network.responseReceived", "frameId", on_response },
};

static void tab_handle_event(Tab *tab, const char *method, const Json *params) {
    if (streq(method, "Inspector.targetCrashed"))
        tab->crashed = true;
    if (streq(method, "Network.loadingFailed") && member_is(params, "requestId", tab->next.loader.text))
        on_load_failed(tab, params);

    for (size_t i = 0; i < ELEMENTS(main_frame_events); i++)
        if (streq(method, main_frame_events[i].method) &&
            member_is(params, main_frame_events[i].frame_key, tab->frame.text))
            main_frame_events[i].handle(tab, params);
}

void tabs_handle_event(const char *session, const char *method, const Json *params, void *context) {
    Tabs *tabs = context;
    Tab *tab = tabs_find(tabs, session);

    if (streq(method, "Target.attachedToTarget"))
        on_attached(tabs, params);
    else if (streq(method, "Target.detachedFromTarget"))
        on_detached(tabs, params);
    else if (streq(method, "Page.javascriptDialogOpening"))
        on_dialog(tabs, session, params);
    else if (tab)
        tab_handle_event(tab, method, params);
}
