#include "worker/probe.h"

/* The timeout is long because the first health check after an upgrade hashes every runtime. */
#define HEALTH_TIMEOUT_USEC (120 * USEC_PER_SEC)

static void finish(Probe *p, bool registry_answers) {
    registry_query_free(move_ptr(&p->query));
    p->registry_answers = registry_answers;
    p->learned_usec = now_usec();
    p->under_way = false;
    p->learned(p->context);

    for (ProbeWaiter *waiter; (waiter = LIST_FIRST(&p->waiters));) {
        probe_waiter_done(waiter);
        waiter->answered(waiter->context);
    }
}

static void on_counters(int code, UNUSED const Json *answer, UNUSED const Error *err, void *context) {
    finish(context, code >= 0);
}

static void take_health(Probe *p, const Json *health) {
    json_free(p->health);
    p->health = json_is(json_get(health, "checks"), JSON_OBJECT) ? json_copy(health) : NULL;
    if (registry_query_start(p->settings, p->event, QUESTION_COUNTERS, NULL, on_counters, p, &p->query,
                             NULL) < 0)
        finish(p, false);
}

static void on_health(void *context, const Json *reply, UNUSED Buf *line) {
    take_health(context, reply);
}

static void on_no_health(void *context, UNUSED CallFailure failure, UNUSED const char *message) {
    take_health(context, NULL);
}

void probe_refresh(Probe *p) {
    static const char request[] = "{\"control\":\"health\"}";

    if (p->under_way)
        return;
    p->under_way = true;
    p->call = (SupervisorCall){
        .socket = p->socket,
        .request = request,
        .request_length = strlen(request),
        .timeout_usec = HEALTH_TIMEOUT_USEC,
        .on_reply = on_health,
        .on_failure = on_no_health,
        .context = p,
    };
    call_start(&p->call, -1);
}

void probe_await(Probe *p, ProbeWaiter *waiter, uint64_t max_age_usec) {
    if (p->learned_usec > 0 && now_usec() - p->learned_usec < max_age_usec) {
        waiter->answered(waiter->context);
        return;
    }
    waiter->waiting = true;
    LIST_INSERT_HEAD(&p->waiters, waiter, entry);
    probe_refresh(p);
}

void probe_waiter_done(ProbeWaiter *waiter) {
    if (waiter->waiting)
        LIST_REMOVE(waiter, entry);
    waiter->waiting = false;
}

void probe_done(Probe *p) {
    call_done(&p->call);
    registry_query_free(move_ptr(&p->query));
    json_free(move_ptr(&p->health));
}

Refusal probe_obstacle(const Probe *p) {
    if (!p->health)
        return REFUSAL_SUPERVISOR_UNAVAILABLE;
    if (!p->registry_answers)
        return REFUSAL_REGISTRY_UNAVAILABLE;
    if (!json_is_true(json_find(p->health, "checks.hostPrimitives.operable")))
        return REFUSAL_HOST_NOT_READY;
    return REFUSAL_NONE;
}
