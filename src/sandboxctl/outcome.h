/* Shows how a program ended, in an operation or in a step: its output, advice and an exit status. */
#pragma once

#include "sandboxctl/command.h"

/* These follow the conventions of timeout(1), env(1) and the shells. */
enum {
    EXIT_TIMEOUT = 124,
    EXIT_OUR_FAILURE = 125,
    EXIT_DENIED = 126,
    EXIT_CANCELLED = 130,
};

/* Prints the output that an event carries. Its context is a bool, which it sets if it has had to drop some.
 */
int outcome_print_event(const Json *event, void *was_dropped);
/* Prints the stdout and stderr of a result, or of a step's state, each to our own. */
int outcome_print_streams(const Json *document);
/* Prints the result with --json. Otherwise it prints the output, unless that was live, and any advice. */
int outcome_present(const Invocation *inv, const Json *result, bool was_live, Error *err);
/* Names the first few files that the result says were not saved, and returns how many there are. */
unsigned outcome_mention_skipped(const Json *result);

/* Returns the exit status for a result. If code is a failure, result is not used: this returns the status for
 * a closed pipe or an interruption, and any other code as it is. */
int outcome_exit_status(int code, const Json *result);
