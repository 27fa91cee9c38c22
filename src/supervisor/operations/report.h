/* Fills in the result. All of its evidence comes from the supervisor's own hashes, from sandbox-init and from
 * the kernel. What the program and the handlers produced goes only into stdout, stderr, payload and
 * artifacts. */
#pragma once

#include "shared/cutover/gate.h"
#include "supervisor/operations/operation.h"

/* Returns the result's document, which has no receipt yet. */
Json *report_result(const Operation *op);

/* Sets the members that say which supervisor and which policy this is. */
void report_supervisor(const Supervisor *s, Result *result);
/* Returns what the cutover gate needs to know. It points into s. */
GateHost report_gate_host(const Supervisor *s);
/* Sets the members that say which programs and which profile a sandbox has. */
void report_blueprint(const Supervisor *s, const Blueprint *blueprint, const char *bwrap_version,
                      Result *result);
