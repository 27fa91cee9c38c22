/* Keeps a production worker's view of the cutover gate up to date, so that no operation has to ask.
 *
 * The gate is open if the attestation holds and the host passes its checks. Only a health check shows the
 * second, and it launches trial sandboxes. So the worker polls with the cheap `cutover` control, which judges
 * the attestation alone. A NO_GO shuts the gate at once. A GO keeps an open gate open, but a shut gate opens
 * only after a health check. */
#pragma once

#include "shared/protocol/result.h"
#include "worker/probe.h"

typedef struct Gate {
    Probe *probe;
    /* Called after each poll that is answered. capacity is NULL if the answer has none. */
    void (*polled)(void *context, const Json *capacity);
    void *context;

    bool is_go;
    char *refusing_build; /* the supervisorBuildId of a supervisor that does not know the control */
    Timer timer;
    SupervisorCall call;
} Gate;

/* Takes the gate's state from the probe's health document, if it has one. With keep_polling, the next poll
 * is scheduled. Call this after each answer of the probe. */
void gate_take_health(Gate *gate, bool keep_polling);
/* A result can shut the gate, but only the health document opens it. */
void gate_take_result(Gate *gate, const Result *result);
void gate_done(Gate *gate);
