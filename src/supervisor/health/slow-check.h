/* Remembers that a slow check has passed, so that each request for health need not make it again. A pass
 * counts for as long as the boot, the build, the policy and the programs that the check ran stay the same. */
#pragma once

#include "shared/host/stamps.h"
#include "supervisor/instance/supervisor.h"

typedef struct SlowCheck {
    const char *name;
    Stamps programs; /* stamped before the check runs them */
} SlowCheck;

static inline void slow_check_done(SlowCheck *check) {
    stamps_done(&check->programs);
}

bool slow_check_has_passed(const SlowCheck *check, const Supervisor *s);
/* Notes a pass, or forgets one if code is negative. Returns code. */
int slow_check_remember(const SlowCheck *check, const Supervisor *s, int code);
