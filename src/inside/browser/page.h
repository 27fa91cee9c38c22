/* Sends commands to the current tab, and waits for it. Besides the errors of devtools.h, every function here
 * can return -ETIMEDOUT at page->deadline_usec, and -ESRCH if the page crashed or no tab is left. */
#pragma once

#include "inside/browser/tabs.h"

typedef struct Page {
    Devtools devtools;
    Tabs tabs;
    uint64_t deadline_usec; /* when to stop waiting for the browser's replies and for loading */
    uint64_t patience_usec; /* when to stop retrying a condition, such as that an element exists */
} Page;

/* The members of a Page point at each other, so it must not move afterwards. */
void page_init(Page *page, Viewport viewport);
void page_done(Page *page);

/* Opens the first tab, in a context that keeps nothing on disk. proxy may be NULL. */
int page_open(Page *page, const char *proxy, Error *err);

/* Sends a command to the current tab and waits for the reply. Takes over params. Returns -ESTALE if the tab
 * closed before it answered. params and ret may be NULL. */
int page_call(Page *page, const char *method, Json *params, Json **ret, Error *err);
/* Waits for usec microseconds, and handles events meanwhile. */
int page_pause(Page *page, uint64_t usec, Error *err);

int page_navigate(Page *page, const char *url, LoadState until, Error *err);
/* Call this after input. It waits for any navigation that the input started. */
int page_settle(Page *page, Error *err);
