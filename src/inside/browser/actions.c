#include "inside/browser/actions.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "inside/browser/capture.h"
#include "inside/browser/input.h"
#include "inside/browser/script.h"

bool url_matches(const char *pattern, const char *url) {
    size_t length = strlen(url);
    /* fits[i] says whether the pattern so far matches the first i bytes of the URL. A matcher that backtracks
     * could take exponential time. */
    autofree bool *fits = xcalloc(length + 1, sizeof *fits);

    fits[0] = true;
    while (*pattern) {
        size_t stars = strspn(pattern, "*");

        for (size_t i = 1; stars > 0 && i <= length; i++)
            fits[i] = fits[i] || (fits[i - 1] && (stars > 1 || url[i - 1] != '/'));
        for (size_t i = length + 1; stars == 0 && i-- > 0;)
            fits[i] = i > 0 && fits[i - 1] && url[i - 1] == *pattern;
        pattern += max_u64(stars, 1);
    }
    return fits[length];
}

static int test_url(Page *page, const BrowserStep *step, UNUSED Json **ret, Error *err) {
    const Tab *tab = tabs_current(&page->tabs);

    if (!tab || !url_matches(step->url, tab->url))
        return refuse(err, -EAGAIN, "the URL is %.200s", tab ? tab->url : "gone");
    return tab->state >= LOAD_DOM ? 0 : refuse(err, -EAGAIN, "the page has not finished loading");
}

static int wait_for(Page *page, const BrowserStep *step, Error *err) {
    autoptr(json) Json *ignored = NULL;

    if (step->duration_ms > 0)
        return page_pause(page, step->duration_ms * USEC_PER_MSEC, err);
    if (step->url || step->expression)
        return script_retry(page, step->url ? test_url : script_test, step, &ignored, err);
    return script_await_element(page, step, &ignored, err);
}

static int type_text(Page *page, const BrowserStep *step, const Json *prepared, Error *err) {
    Chord erase;

    if (streq(json_string(prepared), "filled"))
        return 0;
    if (step->text[0] || step->append)
        return input_type(page, step->text, err);

    int r = chord_parse("Delete", &erase, err);
    return r < 0 ? r : input_press(page, &erase, err);
}

static int give_input(Page *page, const BrowserStep *step, Error *err) {
    autoptr(json) Json *found = NULL;

    int r = step->selector ? script_await_element(page, step, &found, err) : 0;
    if (r < 0)
        return r;

    if (step->action == ACTION_CLICK)
        r = input_click(page, found, step->button, step->click_count, err);
    else if (step->action == ACTION_TYPE)
        r = type_text(page, step, found, err);
    else
        r = input_press(page, &step->chord, err);
    return r < 0 ? r : page_settle(page, err);
}

static int evaluate(Page *page, const BrowserStep *step, Json **ret, Error *err) {
    int r = script_evaluate(page, step, ret, err);
    return r < 0 ? r : page_settle(page, err);
}

static int save_file(Page *page, const BrowserStep *step, size_t number, Json *entry, Json **ret,
                     Error *err) {
    bool is_pdf = step->action == ACTION_PDF;
    autofree char *path = step->path ? xstrdup(step->path)
                          : is_pdf   ? xasprintf("page-%zu.pdf", number)
                                     : xasprintf("screenshot-%zu.png", number);

    int r = is_pdf ? capture_pdf(page, step, AT_FDCWD, path, err)
                   : capture_screenshot(page, step, AT_FDCWD, path, ret, err);
    if (r >= 0)
        json_set_string(entry, "path", path);
    return r;
}

int action_run(Page *page, const BrowserStep *step, size_t number, Json *entry, Error *err) {
    Json *value = NULL;
    int r = 0;

    tabs_begin_step(&page->tabs, step->accept_dialogs);
    switch (step->action) {
    case ACTION_GOTO:
        r = page_navigate(page, step->url, step->wait_until, err);
        break;
    case ACTION_CLICK:
    case ACTION_TYPE:
    case ACTION_PRESS:
        r = give_input(page, step, err);
        break;
    case ACTION_WAIT_FOR:
        r = wait_for(page, step, err);
        break;
    case ACTION_TEXT:
    case ACTION_HTML:
        r = script_await_element(page, step, &value, err);
        break;
    case ACTION_EVALUATE:
        r = evaluate(page, step, &value, err);
        break;
    case ACTION_SCREENSHOT:
    case ACTION_PDF:
        r = save_file(page, step, number, entry, &value, err);
        break;
    }
    if (value)
        json_set(entry, "value", value);
    return r;
}
