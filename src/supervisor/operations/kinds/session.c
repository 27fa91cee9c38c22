/* A session's own job is only to take hold of its checkout and copy it in. supervisor/session/ does the rest.
 */
#include "base/clock.h"
#include "supervisor/operations/inputs.h"
#include "supervisor/operations/saving.h"
#include "supervisor/operations/work.h"

static int compose(Operation *op, UNUSED JobDraft *job) {
    /* Its timeout is its lifetime, and an opening should not wait that long for its run. */
    op->deadline_usec =
        min_u64(op->deadline_usec, now_usec() + op->s->policy->manifest.timeout_ms.max * USEC_PER_MSEC);
    return saving_begin_live(op) < 0 ? -EINVAL : inputs_copy_in(op);
}

const Work session_work = { .compose = compose, .has_payload_on_failure = true };
