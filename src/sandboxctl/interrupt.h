/* Catches SIGINT and SIGTERM while a request is in flight, so that sandboxctl can cancel the operation
 * instead of dying. */
#pragma once

#include <signal.h>

#include "base/macro.h"

typedef struct Interrupts {
    bool is_catching;
    struct sigaction old_int, old_term;
} Interrupts;

/* Until interrupts_done(), the signals are counted, and make a blocked read or write fail with EINTR. Returns
 * an eventfd that becomes readable when a signal comes. The caller must not close it. */
int interrupts_catch(Interrupts *interrupts);
void interrupts_done(Interrupts *interrupts);
unsigned interrupts_count(void);

/* Like fd_write_all(), but once a signal has come it returns -EINTR instead of waiting for a slow reader. */
int write_until_interrupted(int fd, const char *data, size_t length);
