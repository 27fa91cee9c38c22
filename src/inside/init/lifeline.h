/* How sandbox-init tells the supervisor that it is ready, or that it has failed. */
#pragma once

#include "base/fd-passing.h"
#include "shared/sandbox-wire/wire.h"

/* Reports the failure and exits, which ends the sandbox. detail may be NULL. */
_Noreturn void give_up(int code, const char *what, const char *detail);
/* Gives up if a system call has failed, and otherwise returns its result. */
int must(int result, const char *what);

/* Reports that the sandbox is ready, and returns only if go comes. */
void wait_for_go(int landlock_abi, Message *ret, PassedFds *ret_passed);
