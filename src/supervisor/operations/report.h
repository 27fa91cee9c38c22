/* Fills in the result. All of its evidence comes from the supervisor's own hashes, from sandbox-init and from
 * the kernel. What the program and the handlers produced goes only into stdout, stderr, payload and
 * artifacts. */
#pragma once

#include "shared/cutover/gate.h"
#include "supervisor/operations/operation.h"

/* Returns the result's document, which has no receipt yet. */
Json *report_result(const Operation *op);

/* These fill in a session's other results, all but their place in the chain. Each points into op and keep. */
Result report_opening(const Operation *op, Keep *keep);
Result report_save(const Operation *op, Keep *keep);
/* The caller adds what it has from the step's lane, with the three functions that follow. */
Result report_step(const Operation *op, int wait_status, Keep *keep);
void report_limits(const Operation *op, Result *result);
void report_exit(int wait_status, Result *result);
const Json *report_refused_calls(const RefusalTally *tally, Keep *keep);

/* Sets the members that say which supervisor and which policy this is. */
void report_supervisor(const Supervisor *s, Result *result);
/* Returns what the cutover gate needs to know. It points into s. */
GateHost report_gate_host(const Supervisor *s);
/* Sets the members that say which programs and which profile a sandbox has. */
void report_blueprint(const Supervisor *s, const Blueprint *blueprint, const char *bwrap_version,
                      Result *result);
