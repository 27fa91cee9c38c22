/* browser-action-adapter PROGRAM: runs the steps of one browser_action.
 *
 *   capability-shell ═ exec ═> adapter ── DevTools pipes ── Chromium ── TCP ── the operation's proxy
 *
 * All of it runs inside the sandbox, as the sandbox's user, so what it reports is payload and never evidence.
 * Standard input has the steps, the viewport and the operation's timeoutMs. FD_REPORT gets a line for each
 * step. Files go to the current directory; Chromium's output and the picture of a failure go to ../logs. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json-fields.h"
#include "base/text.h"
#include "inside/browser/actions.h"
#include "inside/browser/capture.h"
#include "inside/browser/chromium.h"
#include "inside/browser/report.h"
#include "inside/browser/script.h"
#include "shared/sandbox-wire/wire.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* LeakSanitizer uses ptrace() on its own process, which no sandbox allows. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) {
    return 1;
}
#endif

#define PATIENCE_DEFAULT_USEC (30 * USEC_PER_SEC)
/* This much of the operation's time, but never more than a quarter, is kept for reporting a failure. */
#define RESERVE_USEC (10 * USEC_PER_SEC)
/* These limit the wait for a page's title, for the picture of a failure, and for the title that the browser
 * has kept. A page that hangs gives neither of the first two. */
#define TITLE_USEC (5 * USEC_PER_SEC)
#define PICTURE_USEC (20 * USEC_PER_SEC)
#define HISTORY_USEC (20 * USEC_PER_SEC)

typedef struct Instructions {
    const Json *steps, *viewport;
    uint64_t timeout_ms;
} Instructions;

typedef struct Adapter {
    Page page;
    Report report;
    int logs_fd;
    uint64_t give_up_usec;   /* when we stop waiting for conditions, and the reserve begins */
    uint64_t last_call_usec; /* the report of a failure must be ready by now */
    uint64_t abandon_usec;   /* well past the timeout; the supervisor should have killed us */
} Adapter;

static int read_instructions(Json **ret_document, Instructions *ret, Error *err) {
    static const Field fields[] = {
        { "steps", field_array, offsetof(Instructions, steps), FIELD_REQUIRED },
        { "viewport", field_object, offsetof(Instructions, viewport) },
        { "timeoutMs", field_u64, offsetof(Instructions, timeout_ms), FIELD_REQUIRED | FIELD_CLAMP, 1,
          UINT32_MAX },
        { 0 },
    };
    autodone(buf) Buf text = { 0 };

    int r = buf_read_all(&text, STDIN_FILENO);
    if (r < 0)
        return fail(err, r, "read the steps");
    r = json_parse(buf_string(&text), text.length, JSON_LIMITS_TRUSTED, ret_document, err);
    if (r >= 0)
        r = json_read_fields(*ret_document, fields, ret, err);
    return r < 0 ? r : browser_steps_check(ret->steps, ret->viewport, err);
}

/* A wait for an element ends early enough to report what is missing. Loading and scripts may use all of the
 * operation's time, unless the step has its own timeoutMs, so a page that hangs makes the operation time
 * out. */
static void set_deadlines(Adapter *adapter, const BrowserStep *step) {
    uint64_t own = now_usec() + (step->timeout_ms ? step->timeout_ms * USEC_PER_MSEC : PATIENCE_DEFAULT_USEC);

    adapter->page.deadline_usec = step->timeout_ms ? own : adapter->abandon_usec;
    adapter->page.patience_usec = min_u64(own, adapter->give_up_usec);
}

/* The browser keeps the last title that a page gave it, and can tell that however busy the page is. */
static Json *last_known_title(Page *page, uint64_t limit_usec) {
    autoptr(json) Json *history = NULL;
    Error ignored;

    page->deadline_usec = min_u64(now_usec() + HISTORY_USEC, limit_usec);
    if (page_call(page, "Page.getNavigationHistory", NULL, &history, &ignored) < 0)
        return NULL;
    const Json *entries = json_get(history, "entries");
    uint64_t current = json_u64_or(json_get(history, "currentIndex"), UINT64_MAX);
    return json_is(entries, JSON_ARRAY) && current < entries->count
               ? json_take(entries->items[current], "title")
               : NULL;
}

static void describe_page(Page *page, uint64_t limit_usec, Json *entry) {
    autoptr(json) Json *title = NULL;
    Error ignored;
    int r = 0;

    page->deadline_usec = min_u64(now_usec() + TITLE_USEC, limit_usec);
    const Tab *tab = tabs_current(&page->tabs);
    /* If the tab is closing, retry until it has gone, and describe the tab that the next step will see. */
    if (tab && !tab->navigating)
        while ((r = script_probe(page, "title", &(BrowserStep){ 0 }, &title, &ignored)) == -EAGAIN)
            if ((r = page_pause(page, 10 * USEC_PER_MSEC, &ignored)) < 0)
                break;
    if (r == -ETIMEDOUT)
        title = last_known_title(page, limit_usec);

    tab = tabs_current(&page->tabs);
    autoptr(json) Json *url = json_new_string(tab ? tab->url : NULL);
    json_set(entry, "url", page_text(url));
    json_set(entry, "title", page_text(title));
    json_set(entry, "httpStatus",
             tab && tab->response.status ? json_new_u64(tab->response.status) : json_new_null());
    if (page->tabs.dialogs)
        json_set(entry, "dialogs", move_ptr(&page->tabs.dialogs));
}

/* Saves a screenshot of a failed step in the logs. Errors are ignored, since the step has failed anyway. */
static void picture_failure(Adapter *adapter, size_t number) {
    autofree char *name = xasprintf("step-%zu-failed.png", number);
    autoptr(json) Json *size = NULL;
    Error ignored;

    /* A page cannot draw while a script is busy or a navigation is pending, so stop both. */
    const Tab *tab = tabs_current(&adapter->page.tabs);
    if (tab) {
        devtools_send(&adapter->page.devtools, tab->session.text, "Page.stopLoading", NULL);
        devtools_send(&adapter->page.devtools, tab->session.text, "Runtime.terminateExecution", NULL);
    }
    adapter->page.deadline_usec = min_u64(now_usec() + PICTURE_USEC, adapter->last_call_usec);
    (void) capture_screenshot(&adapter->page, &(BrowserStep){ 0 }, adapter->logs_fd, name, &size, &ignored);
}

static int blame_step(const BrowserStep *step, size_t number, int r, Error *err) {
    const char *subject = step->selector ? step->selector : step->url;
    if (!subject && step->action == ACTION_WAIT_FOR)
        subject = step->text;

    autofree char *shown = text_printable(subject ? subject : "", 100);
    return fail_within(err, r, "step %zu (%s%s%s)", number, step_action_names[step->action],
                       subject ? " " : "", shown);
}

static int run_step(Adapter *adapter, const BrowserStep *step, size_t number, Error *err) {
    autoptr(json) Json *entry = json_new_object();
    uint64_t start = now_usec();

    json_set_string(entry, "action", step_action_names[step->action]);
    json_set_string(entry, "outcome", "ok");
    set_deadlines(adapter, step);

    int r = action_run(&adapter->page, step, number, entry, err);
    uint64_t duration_ms = (now_usec() - start) / USEC_PER_MSEC;
    json_set_u64(entry, "durationMs", duration_ms);
    if (r == -ETIMEDOUT)
        r = fail_within(err, r, "gave up after %" PRIu64 " ms", duration_ms);
    if (r < 0)
        picture_failure(adapter, number);

    describe_page(&adapter->page, r < 0 ? adapter->last_call_usec : UINT64_MAX, entry);
    if (r >= 0)
        r = report_add(&adapter->report, entry, false, err);
    if (r >= 0)
        return 0;

    json_free(json_take(entry, "value"));
    json_set_string(entry, "outcome", "failed");
    json_set_string(entry, "error", err->message);
    (void) report_add(&adapter->report, entry, true, NULL);
    return blame_step(step, number, r, err);
}

static int exit_status(int r, int otherwise) {
    return r == -ENOSPC || r == -EDQUOT || r == -EFBIG ? HANDLER_NO_SPACE : otherwise;
}

static int run_instructions(Adapter *adapter, const Instructions *instructions, const char *program,
                            Error *err) {
    autodone(chromium) Chromium chromium = CHROMIUM_STOPPED;

    int r = chromium_start(&chromium, program, adapter->logs_fd, &adapter->page.devtools, err);
    if (r < 0)
        return exit_status(r, HANDLER_BROKEN);

    adapter->page.deadline_usec = adapter->abandon_usec;
    r = page_open(&adapter->page, getenv("http_proxy"), err);
    if (r < 0) {
        (void) fail_within(err, r, "Chromium did not start (see " CHROMIUM_LOG " in the logs)");
        return HANDLER_BROKEN;
    }

    for (size_t i = 0; i < instructions->steps->count; i++) {
        BrowserStep step;
        r = browser_step_read(instructions->steps->items[i], &step, err);
        if (r >= 0)
            r = run_step(adapter, &step, i + 1, err);
        if (r < 0)
            return exit_status(r, HANDLER_STEP_FAILED);
    }
    return HANDLER_OK;
}

static int run_adapter(const char *program, Error *err) {
    autoptr(json) Json *document = NULL;
    Instructions instructions = { 0 };
    Viewport viewport;

    if (read_instructions(&document, &instructions, err) < 0 ||
        viewport_read(instructions.viewport, &viewport, err) < 0)
        return HANDLER_BROKEN;
    autoclose int logs_fd = dir_open_at(AT_FDCWD, "../logs");
    if (logs_fd < 0) {
        (void) fail(err, logs_fd, "open the logs folder");
        return HANDLER_BROKEN;
    }

    uint64_t timeout_usec = instructions.timeout_ms * USEC_PER_MSEC, end = now_usec() + timeout_usec;
    uint64_t reserve_usec = min_u64(timeout_usec / 4, RESERVE_USEC);
    Adapter adapter = {
        .report = { .fd = FD_REPORT },
        .logs_fd = logs_fd,
        .give_up_usec = end - reserve_usec,
        .last_call_usec = end - reserve_usec / 4,
        .abandon_usec = end + PATIENCE_DEFAULT_USEC,
    };
    page_init(&adapter.page, viewport);
    int status = run_instructions(&adapter, &instructions, program, err);
    page_done(&adapter.page);
    return status;
}

int main(int argc, char **argv) {
    Error err = { "" };

    if (argc != 2) {
        (void) fputs("Usage: browser-action-adapter CHROMIUM. The supervisor starts this inside a sandbox.\n",
                     stderr);
        return HANDLER_BROKEN;
    }
    (void) signal(SIGPIPE, SIG_IGN);
    (void) signal(SIGXFSZ, SIG_IGN);

    int status = run_adapter(argv[1], &err);
    if (status != HANDLER_OK) {
        autofree char *line = text_printable(err.message, sizeof err.message);
        (void) fprintf(stderr, "%s\n", line);
    }
    return status;
}
