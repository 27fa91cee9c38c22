/* One line on standard error, with a priority prefix when that leads to the journal. Control characters are
 * escaped. The journal holds no text that a caller chose, so daemons log ids and reasons, not messages. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* LOG_DEBUG lines appear only with HUMANWORK_SANDBOX_DEBUG set. */
PRINTF(2, 3) void log_line(int priority, const char *format, ...);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_notice(...) log_line(LOG_NOTICE, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
