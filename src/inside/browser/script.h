/* Runs JavaScript in the page. Selectors, text and arguments are always passed as values, and never pasted
 * into source code. */
#pragma once

#include "inside/browser/page.h"

#define VALUE_DEPTH_MAX 48
#define VALUE_COUNT_MAX 500000

/* Runs probe.js once, for the task of that name. Returns -EAGAIN, with the reason in err, if the page is not
 * ready. */
int script_probe(Page *page, const char *task, const BrowserStep *step, Json **ret, Error *err);
/* Runs the step's expression among the page's own scripts. */
int script_evaluate(Page *page, const BrowserStep *step, Json **ret, Error *err);
/* Runs the step's expression as a condition, and returns -EAGAIN unless it is truthy. ret is unused; it is
 * there so that this function can serve as an Attempt. */
int script_test(Page *page, const BrowserStep *step, Json **ret, Error *err);

/* script_retry() repeats an attempt for as long as it returns -EAGAIN. At page->patience_usec it returns
 * -ETIMEDOUT, and err holds the last attempt's reason. */
typedef int (*Attempt)(Page *page, const BrowserStep *step, Json **ret, Error *err);
int script_retry(Page *page, Attempt attempt, const BrowserStep *step, Json **ret, Error *err);
/* Waits until the step's element is ready for the step's action, and gives what probe.js found. */
int script_await_element(Page *page, const BrowserStep *step, Json **ret, Error *err);
