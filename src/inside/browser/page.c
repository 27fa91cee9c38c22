#include "inside/browser/page.h"

#include "base/clock.h"

/* How long we wait for a navigation that a page has announced. The page may never start it, and no event
 * would tell us so. */
#define ANNOUNCEMENT_USEC (2 * USEC_PER_SEC)
/* After input, how long a new document's images and styles may hold up the next step. */
#define SETTLE_LOAD_USEC (5 * USEC_PER_SEC)

void page_init(Page *page, Viewport viewport) {
    *page = (Page){
        .devtools = { .read_fd = -1, .write_fd = -1, .on_event = tabs_handle_event, .context = &page->tabs },
        .tabs = { .devtools = &page->devtools, .viewport = viewport },
    };
}

void page_done(Page *page) {
    tabs_done(&page->tabs);
    devtools_done(&page->devtools);
}

static int check_alive(Page *page, Error *err) {
    const Tab *tab = tabs_current(&page->tabs);

    if (!tab)
        return refuse(err, -ESRCH, "the page closed itself");
    if (tab->crashed)
        return refuse(err, -ESRCH, "the page crashed");
    return 0;
}

/* Handles whatever the browser sends next, waiting until the time usec at most. Reaching that time is no
 * error. Reaching the page's deadline gives -ETIMEDOUT, with the complaint as its message. */
static int pump_until(Page *page, uint64_t usec, const char *complaint, Error *err) {
    int r = devtools_pump(&page->devtools, min_u64(usec, page->deadline_usec), err);
    if (r != -ETIMEDOUT)
        return r;
    return now_usec() < page->deadline_usec ? 0 : refuse(err, r, "%s", complaint);
}

static int browser_call(Page *page, const char *method, Json *params, Json **ret, Error *err) {
    int r = 0;

    devtools_ask(&page->devtools, NULL, method, params);
    while (r >= 0 && !page->devtools.reply)
        r = pump_until(page, UINT64_MAX, "the browser does not respond", err);
    return r < 0 ? r : devtools_take_result(&page->devtools, ret, err);
}

int page_call(Page *page, const char *method, Json *params, Json **ret, Error *err) {
    int r = check_alive(page, err);
    if (r < 0) {
        json_free(params);
        return r;
    }

    Id session = tabs_current(&page->tabs)->session;
    devtools_ask(&page->devtools, session.text, method, params);
    while (!page->devtools.reply) {
        const Tab *tab = tabs_find(&page->tabs, session.text);
        if (!tab)
            return refuse(err, -ESTALE, "the page closed itself");
        if (tab->crashed)
            return refuse(err, -ESRCH, "the page crashed");
        r = pump_until(page, UINT64_MAX,
                       tab->navigating ? "the server has not answered" : "the page does not respond", err);
        if (r < 0)
            return r;
    }
    return devtools_take_result(&page->devtools, ret, err);
}

int page_pause(Page *page, uint64_t usec, Error *err) {
    int r = 0;

    for (uint64_t end = now_usec() + usec; r >= 0 && now_usec() < end;)
        r = pump_until(page, end, "the time is up", err);
    return r;
}

int page_open(Page *page, const char *proxy, Error *err) {
    autoptr(json) Json *context = NULL;
    Json *only_pages = json_new_array();

    json_append(only_pages, PARAMS("type", json_new_string("page")));
    devtools_send(&page->devtools, NULL, "Target.setAutoAttach",
                  PARAMS("autoAttach", json_new_bool(true), "waitForDebuggerOnStart", json_new_bool(true),
                         "flatten", json_new_bool(true), "filter", only_pages));

    /* Without the bypass rule, loopback and link-local addresses would be tried directly, and fail without
     * the proxy's explanation. */
    int r = browser_call(page, "Target.createBrowserContext",
                         PARAMS("proxyServer", json_new_string(proxy ? proxy : "direct://"),
                                "proxyBypassList", json_new_string("<-loopback>")),
                         &context, err);
    if (r < 0)
        return r;

    const Json *id = json_get(context, "browserContextId");
    devtools_send(&page->devtools, NULL, "Browser.setDownloadBehavior",
                  PARAMS("behavior", json_new_string("deny"), "browserContextId", json_copy(id)));
    r = browser_call(page, "Target.createTarget",
                     PARAMS("url", json_new_string("about:blank"), "browserContextId", json_copy(id)), NULL,
                     err);
    while (r >= 0 && page->tabs.count == 0)
        r = pump_until(page, UINT64_MAX, "the browser opened no tab", err);

    /* This call only waits. Its reply comes after the blank page's events, so those cannot be mistaken for
     * events of the first step. */
    return r < 0 ? r : page_call(page, "Page.getFrameTree", NULL, NULL, err);
}

static int refuse_load(const char *error, Error *err) {
    const char *hint = "";

    if (streq(error, "net::ERR_TUNNEL_CONNECTION_FAILED"))
        hint = " (the proxy refused the host, or could not reach it; see denials)";
    else if (startswith(error, "net::ERR_CERT_"))
        hint = " (the browser does not trust the server's certificate)";
    return refuse(err, -EHOSTUNREACH, "the page could not be loaded: %s%s", error, hint);
}

/* Fails if the tab shows the browser's own error page. The browser also shows one for an HTTP error status
 * without a body, but then the server did answer, so that is no failure. */
static int check_reached(const Tab *tab, Error *err) {
    return tab->unreachable && tab->response.status < 400 ? refuse_load(tab->response.error, err) : 0;
}

/* Waits until no navigation is under way and the document has that state, or else until give_up_usec. */
static int wait_for_state(Page *page, LoadState state, uint64_t give_up_usec, Error *err) {
    for (;;) {
        int r = check_alive(page, err);
        if (r < 0)
            return r;

        const Tab *tab = tabs_current(&page->tabs);
        uint64_t now = now_usec(), lapse = tab->announced_usec + ANNOUNCEMENT_USEC;
        bool announced = tab->announced_usec > 0 && now < lapse;
        if ((!announced && !tab->navigating && tab->state >= state) || now >= give_up_usec)
            return 0;

        const char *complaint = tab->navigating               ? "the server has not answered"
                                : tab->state >= LOAD_COMPLETE ? "the page keeps using the network"
                                                              : "the page has not finished loading";
        r = pump_until(page, announced ? min_u64(lapse, give_up_usec) : give_up_usec, complaint, err);
        if (r < 0)
            return r;
    }
}

/* Waits until the tab has a document from another loader than former. The reply to Page.navigate can come
 * before the new document does. */
static int wait_for_document(Page *page, Id session, Id former, Error *err) {
    int r = 0;

    for (const Tab *tab; r >= 0 && (tab = tabs_find(&page->tabs, session.text));) {
        if (!streq(tab->response.loader.text, former.text) || tab->crashed)
            break;
        r = pump_until(page, UINT64_MAX, "the page does not respond", err);
    }
    return r;
}

int page_navigate(Page *page, const char *url, LoadState until, Error *err) {
    autoptr(json) Json *result = NULL;

    int r = check_alive(page, err);
    if (r < 0)
        return r;
    Id session = tabs_current(&page->tabs)->session;
    Id former = tabs_current(&page->tabs)->response.loader;

    r = page_call(page, "Page.navigate", PARAMS("url", json_new_string(url)), &result, err);
    if (r < 0)
        return r;

    const char *error = json_string(json_get(result, "errorText"));
    if (json_is_true(json_get(result, "isDownload")))
        return refuse(err, -ENOTSUP, "the URL is a download, not a page; fetch it with curl");
    if (streq(error, "net::ERR_ABORTED"))
        return refuse_load(error, err);

    /* The reply has a loaderId only if a new document is loading. If just the URL's fragment changed, any
     * call serves as the wait, because the event for that change comes before the call's reply. */
    if (json_get(result, "loaderId"))
        r = wait_for_document(page, session, former, err);
    else
        r = page_call(page, "Page.getFrameTree", NULL, NULL, err);
    if (r >= 0)
        r = wait_for_state(page, until, UINT64_MAX, err);
    return r < 0 ? r : check_reached(tabs_current(&page->tabs), err);
}

int page_settle(Page *page, Error *err) {
    /* This call only waits. By the time it is answered, the page has announced any navigation that the input
     * started. */
    int r = page_call(page, "Page.getFrameTree", NULL, NULL, err);
    if (r < 0 && r != -ESTALE && r != -EPROTO)
        return r;

    r = wait_for_state(page, LOAD_COMMIT, UINT64_MAX, err);
    if (r < 0 || !tabs_current(&page->tabs)->fresh)
        return r;

    r = wait_for_state(page, LOAD_DOM, UINT64_MAX, err);
    if (r < 0)
        return r;
    r = wait_for_state(page, LOAD_COMPLETE, now_usec() + SETTLE_LOAD_USEC, err);
    if (r < 0 && r != -ETIMEDOUT)
        return r;
    return check_reached(tabs_current(&page->tabs), err);
}
