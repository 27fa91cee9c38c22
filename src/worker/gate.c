#include "worker/gate.h"

#include "base/alloc.h"
#include "shared/protocol/status.h"

#define POLL_USEC (5 * USEC_PER_SEC)
#define POLL_TIMEOUT_USEC (10 * USEC_PER_SEC)

/* A host can begin to fail a check while the gate is open. Requests for /ready and /health notice that. If
 * nobody makes any, the worker checks the host itself this often. */
#define HEALTH_MAX_AGE_USEC (300 * USEC_PER_SEC)

static const char *supervisor_build(const Gate *gate) {
    const char *id = json_string(json_find(gate->probe->health, "checks.hostPrimitives.supervisorBuildId"));
    return id ? id : "";
}

/* The control's own answer has no `status`. A reply that has one is a result, so the supervisor has refused
 * the control. */
static void on_reply(void *context, const Json *reply, UNUSED Buf *line) {
    Gate *gate = context;

    if (json_get(reply, "status")) {
        /* An older supervisor does not know the control, and would journal a refusal at every poll. */
        if (result_read(reply).reason == REASON_INVALID_REQUEST) {
            free(gate->refusing_build);
            gate->refusing_build = xstrdup(supervisor_build(gate));
        }
        probe_refresh(gate->probe);
        return;
    }

    bool attested = streq(json_string(json_find(reply, "cutover.status")), "GO");
    if (attested && !gate->is_go) {
        probe_refresh(gate->probe);
        return;
    }
    gate->is_go = attested;
    timer_set(&gate->timer, POLL_USEC);
    gate->polled(gate->context, json_get(reply, "capacity"));
}

static void on_failure(void *context, UNUSED CallFailure failure, UNUSED const char *message) {
    const Gate *gate = context;
    probe_refresh(gate->probe);
}

static bool needs_health_check(const Gate *gate) {
    const Probe *probe = gate->probe;

    return !probe->health || streq(gate->refusing_build, supervisor_build(gate)) ||
           (gate->is_go && now_usec() - probe->learned_usec > HEALTH_MAX_AGE_USEC);
}

/* Each poll leads to the timer being set again: by on_reply(), or by gate_take_health() after a health
 * check. */
static void poll_gate(void *context) {
    static const char request[] = "{\"control\":\"cutover\"}";
    Gate *gate = context;

    if (needs_health_check(gate)) {
        probe_refresh(gate->probe);
        return;
    }
    gate->call = (SupervisorCall){
        .socket = gate->probe->socket,
        .request = request,
        .request_length = strlen(request),
        .timeout_usec = POLL_TIMEOUT_USEC,
        .on_reply = on_reply,
        .on_failure = on_failure,
        .context = gate,
    };
    call_start(&gate->call, -1);
}

void gate_take_health(Gate *gate, bool keep_polling) {
    const Json *health = gate->probe->health;

    if (health)
        gate->is_go = streq(json_string(json_find(health, "checks.productionCutoverGate.status")), "GO");
    if (!keep_polling)
        return;

    call_done(&gate->call); /* The answer to a poll that is under way could be older than this. */
    gate->timer.expired = poll_gate;
    gate->timer.context = gate;
    timer_set(&gate->timer, POLL_USEC);
}

void gate_take_result(Gate *gate, const Result *result) {
    if (streq(result->cutover.status, "NO_GO"))
        gate->is_go = false;
}

void gate_done(Gate *gate) {
    call_done(&gate->call);
    timer_done(&gate->timer);
    free(move_ptr(&gate->refusing_build));
}
