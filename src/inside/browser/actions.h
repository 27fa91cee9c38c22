/* Carries out one step of a browser_action. */
#pragma once

#include "inside/browser/page.h"

/* number is the step's position, counted from 1. Files are saved below the current directory. Sets "value"
 * and "path" in entry, the step's line of the report, if the action has them. */
int action_run(Page *page, const BrowserStep *step, size_t number, Json *entry, Error *err);

/* Whether the whole URL fits the pattern, in which "**" is any text and "*" is any text without a slash. */
bool url_matches(const char *pattern, const char *url);
