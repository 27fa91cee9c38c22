/* JavaScript in the page. Selectors, text and arguments always travel as values, never as source. */
#pragma once

#include "inside/browser/page.h"

#define VALUE_DEPTH_MAX 48
#define VALUE_COUNT_MAX 500000

/* Runs probe.js once, for the task of that name. -EAGAIN, with the reason, if the page is not ready. */
int script_probe(Page *page, const char *task, const Step *step, Json **ret, Error *err);
/* Runs the step's expression among the page's own scripts. */
int script_evaluate(Page *page, const Step *step, Json **ret, Error *err);
/* The same as an Attempt, which gives no value: -EAGAIN unless the expression is truthy. */
int script_test(Page *page, const Step *step, Json **ret, Error *err);

/* Repeats an attempt while it gives -EAGAIN. When the page's patience ends, -ETIMEDOUT with the last reason.
 */
typedef int (*Attempt)(Page *page, const Step *step, Json **ret, Error *err);
int script_retry(Page *page, Attempt attempt, const Step *step, Json **ret, Error *err);
/* Waits until the step's element is ready for the step's action, and gives what probe.js found. */
int script_await_element(Page *page, const Step *step, Json **ret, Error *err);
