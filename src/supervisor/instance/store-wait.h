/* How a supervisor waits for the store: until a deadline, and usually with an ear for interruptions. */
#pragma once

#include "shared/store/waiter.h"
#include "supervisor/instance/supervisor.h"

typedef struct StoreWait {
    Supervisor *s;
    uint64_t lock_deadline_usec; /* when to give up waiting for a lock */
    uint64_t work_deadline_usec; /* when to stop work that is making progress, or 0 for never */
    bool ignores_interruptions;

    /* Why the work was stopped: REASON_TIMEOUT, or an interruption. */
    Verdict stop;
    uint64_t next_look_usec;
} StoreWait;

/* The Waiter borrows the StoreWait. */
Waiter store_waiter(StoreWait *wait);
