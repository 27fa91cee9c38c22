/* Logs one line to standard error, with a priority prefix if standard error is the journal. Control
 * characters are escaped. The journal must hold no text that a caller chose, so services log ids and reasons,
 * never a result's message. Logging never waits: a line that journald has no room for is dropped. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* LOG_DEBUG lines appear only with HUMANWORK_SANDBOX_DEBUG set. */
PRINTF(2, 3) void log_line(int priority, const char *format, ...);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_notice(...) log_line(LOG_NOTICE, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
