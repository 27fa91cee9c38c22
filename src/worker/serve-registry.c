/* The routes that ask the registry, and add what only the worker knows: cancel, inspect and metrics. None
 * waits in a queue or needs a supervisor, so they work when everything else is full. */
#include "base/alloc.h"
#include "worker/queued.h"
#include "worker/routes.h"

typedef struct Asking Asking;
struct Asking {
    Worker *worker;
    Request *request;
    void (*answered)(Asking *asking, const Json *answer); /* answer is NULL if the registry gave none */
    char *id;
    uint64_t asked_usec;
    RegistryQuery *query;
};

static void on_answer(int code, const Json *answer, UNUSED const Error *err, void *context) {
    Asking *a = context;
    a->answered(a, code < 0 ? NULL : answer);
    registry_query_free(move_ptr(&a->query));
}

static void on_end(void *context) {
    Asking *a = context;

    registry_query_free(a->query);
    free(a->id);
    free(a);
}

static void ask(const Routed *routed, Question question, void (*answered)(Asking *, const Json *)) {
    static const RequestHooks hooks = { .on_end = on_end };
    const char *id = routed_text(routed, "id");
    Worker *w = routed->worker;

    Asking *a = new0(Asking);
    *a = (Asking){ w, routed->request, answered, id ? xstrdup(id) : NULL, now_usec() };
    request_attach(a->request, &hooks, a);

    /* A cancel means the dispatch that we hold, if there is one, and not an earlier attempt with its id. */
    const Queued *held = question == QUESTION_CANCEL ? queued_find(w, id) : NULL;
    int r = held ? registry_cancel_start(&w->settings, w->event, id, held->submitted_usec, on_answer, a,
                                         &a->query, NULL)
                 : registry_query_start(&w->settings, w->event, question, id, on_answer, a, &a->query, NULL);
    if (r < 0)
        answered(a, NULL);
}

static bool has_state(const Json *answer, const char *state) {
    return streq(json_string(json_get(answer, "state")), state);
}

static Json *state_new(const char *id, const char *state) {
    Json *document = json_new_object();
    json_set_string(document, "id", id);
    json_set_string(document, "state", state);
    return document;
}

/* The registry does not know an operation that is queued, or on its way to a supervisor. It remembers the
 * cancel all the same, so the operation will not start. */
static void on_cancelled(Asking *a, const Json *answer) {
    Queued *queued = queued_find(a->worker, a->id);
    bool remembered = has_state(answer, "unknown");
    bool ours = queued && (queued_is_waiting(queued) || queued->cancelled || remembered);

    if (queued && queued_is_waiting(queued))
        queued_cancel_waiting(queued, remembered);

    autoptr(json) Json *cancelling = state_new(a->id, "cancelling");
    if (ours || answer)
        answer_json(a->request, MHD_HTTP_OK, ours ? cancelling : answer);
    else
        answer_refusal(a->request, REFUSAL_REGISTRY_UNAVAILABLE, NULL);
}

void serve_cancel(const Routed *routed) {
    ask(routed, QUESTION_CANCEL, on_cancelled);
}

static void answer_queued(Request *request, const Queued *queued) {
    const Identity *identity = &queued->dispatch.identity;
    autoptr(json) Json *state = state_new(identity->id, "queued");

    json_set_string(state, "orgId", identity->org_id);
    json_set_string(state, "runId", identity->run_id);
    json_set_string(state, "correlationId", identity->correlation_id);
    json_set_string(state, "op", identity->op);
    json_set_string(state, "network", identity->network);
    answer_json(request, MHD_HTTP_OK, state);
}

static void on_inspected(Asking *a, const Json *answer) {
    const Queued *queued = queued_find(a->worker, a->id);

    if (queued && (queued_is_waiting(queued) || has_state(answer, "unknown")))
        answer_queued(a->request, queued);
    else if (!answer)
        answer_refusal(a->request, REFUSAL_REGISTRY_UNAVAILABLE, NULL);
    else if (has_state(answer, "unknown")) {
        autoptr(json) Json *unknown = json_copy(answer);
        json_set_string(unknown, "reason", refusal_name(REFUSAL_OPERATION_NOT_FOUND));
        json_set_string(unknown, "message", refusal_message(REFUSAL_OPERATION_NOT_FOUND));
        answer_json(a->request, refusal_status(REFUSAL_OPERATION_NOT_FOUND), unknown);
    } else {
        autoptr(json) Json *state = json_copy(answer);
        json_free(json_take(state, "socket")); /* A session's socket is for this host's programs alone. */
        answer_json(a->request, MHD_HTTP_OK, state);
    }
}

void serve_inspect(const Routed *routed) {
    ask(routed, QUESTION_INSPECT, on_inspected);
}

static void format_worker_state(const Worker *w, Buf *out) {
    metric_format("operations_running", "Operations that hold a place.", w->operations.running, out);
    metric_format("operations_max", "Operations that may run at once.", w->operations.limits.running, out);
    metric_format("queue_length", "Operations that wait for a place.", w->operations.waiting, out);
    metric_format("queue_max", "Operations that may wait.", w->operations.limits.waiting, out);
    metric_format("dispatch_bytes", "Dispatches in the worker's memory.", w->dispatch_bytes, out);
    metric_format("session_requests", "Steps, transfers and waits for output that are under way.",
                  w->session_requests, out);
    metric_format("connections", "Open HTTP connections.", http_connection_count(w->http), out);
    metric_format("standbys_ready", "Sandboxes that wait for go.", standbys_ready(&w->standbys), out);
    metric_format("standbys_dropped_total", "Standbys that ended unused.", w->standbys.dropped, out);
    metric_format("production_stage", "1 if the worker's stage is production.", w->config.production, out);
    metric_format("cutover_go", "1 if the cutover gate was GO when last seen.", w->gate.is_go, out);
}

static void on_counters(Asking *a, const Json *counters) {
    static const struct {
        const char *key, *name, *help;
    } shown[] = {
        { "slotsTotal", "slots", "Workspace slots on the host." },
        { "slotsFree", "slots_free", "Slots that nothing holds." },
        { "slotsReclaiming", "slots_reclaiming", "Slots that wait to be cleared." },
        { "subnetsLeased", "subnet_leases", "Subnets leased for proxy-only sandboxes." },
        { "operationsInFlight", "host_operations_in_flight", "Operations on the host, from any client." },
        { "sessionsOpen", "sessions_open", "Sessions that hold a slot." },
        { "sessionsMax", "sessions_max", "Sessions that may be open at once." },
        { "sessionsOpened", "sessions_opened_total", "Sessions that were opened, by any client." },
        { "stepsFinished", "steps_finished_total", "Steps that were recorded, in any session." },
        { "supervisorsLost", "supervisors_lost_total", "Supervisors that ended without a result." },
        { "backlogRecords", "backlog_records", "Records on the registry's disk that wait for the journal." },
        { "backlogBytes", "backlog_bytes", "The size of those records." },
        { "backlogLimitBytes", "backlog_limit_bytes", "The size at which operations are refused." },
        { "backlogAgeSec", "backlog_age_seconds", "How long the oldest of those records has waited." },
        { "backlogFull", "backlog_full", "1 while operations are refused because no record could be kept." },
    };
    Buf out = { 0 };

    places_take_counters(&a->worker->places, counters, a->asked_usec);
    metrics_format(&a->worker->metrics, &out);
    format_worker_state(a->worker, &out);
    metric_format("registry_up", "1 if the registry answered this scrape.", counters != NULL, &out);
    for (size_t i = 0; i < ELEMENTS(shown) && counters; i++)
        metric_format(shown[i].name, shown[i].help, json_u64_or(json_get(counters, shown[i].key), 0), &out);
    request_answer(a->request, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", &out);
}

void serve_metrics(const Routed *routed) {
    ask(routed, QUESTION_COUNTERS, on_counters);
}
