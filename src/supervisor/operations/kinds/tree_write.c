/* The manifest does not list tree_write yet, so no dispatch comes this far. */
#include "supervisor/operations/work.h"

static int compose(Operation *op, UNUSED JobDraft *job) {
    return reject(&op->verdict, REASON_UNKNOWN_OPERATION, "this supervisor cannot run tree_write yet");
}

const Work tree_write_work = { .compose = compose, .judge = work_judge_handler };
