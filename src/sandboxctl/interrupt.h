/* SIGINT and SIGTERM during a call, where they mean "cancel" and must not simply end us. */
#pragma once

#include <signal.h>

#include "base/macro.h"

typedef struct Interrupts {
    bool is_catching;
    struct sigaction old_int, old_term;
} Interrupts;

/* From here they are counted, and end a read or a write that waits. Returns a descriptor that is readable, as
 * an eventfd is, once one has come. It stays open. */
int interrupts_catch(Interrupts *interrupts);
void interrupts_done(Interrupts *interrupts);
unsigned interrupts_count(void);

/* Like fd_write_all(), but after an interrupt it waits for no reader, and gives -EINTR where it would have
 * to. */
int write_until_interrupted(int fd, const char *data, size_t length);
