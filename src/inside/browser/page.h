/* Commands to the current tab, and waiting for it. Besides the errors of devtools.h, every function here can
 * give -ETIMEDOUT at page->deadline_usec, and -ESRCH if the page crashed or no tab is left. */
#pragma once

#include "inside/browser/tabs.h"

typedef struct Page {
    Devtools devtools;
    Tabs tabs;
    uint64_t deadline_usec; /* for the browser's answers, and for loading */
    uint64_t patience_usec; /* for a condition on a page that does answer */
} Page;

/* The page must not move afterwards. */
void page_init(Page *page, Viewport viewport);
void page_done(Page *page);

/* Opens the first tab, in a context that keeps nothing on disk. proxy may be NULL. */
int page_open(Page *page, const char *proxy, Error *err);

/* Takes over params. -ESTALE if the tab closed before it answered. params and ret may be NULL. */
int page_call(Page *page, const char *method, Json *params, Json **ret, Error *err);
/* Handles events for that long. */
int page_pause(Page *page, uint64_t usec, Error *err);

int page_navigate(Page *page, const char *url, LoadState until, Error *err);
/* After input: waits for any navigation that it started. */
int page_settle(Page *page, Error *err);
