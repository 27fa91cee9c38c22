/* Values and tables for people. Every text is made safe for a terminal. */
#pragma once

#include "base/json.h"

/* A string or a number as it reads, "-" for null, and anything else as JSON. */
char *display_value(const Json *value);
/* "2031-05-04 13:02:59", in local time. */
char *display_time(uint64_t epoch_ms);
/* "850 ms", "12.3 s", "4 min 5 s" */
char *display_duration(uint64_t ms);

/* Prints cells, row after row, in columns as wide as their contents. */
void display_table(const Strv *cells, size_t columns);
