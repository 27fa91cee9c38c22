/* The routes that are one control each: runtimes, a run's listing, and deleting an artifact or a run. */
#include "base/alloc.h"
#include "shared/protocol/control.h"
#include "shared/protocol/result.h"
#include "worker/queued.h"
#include "worker/routes.h"
#include "worker/statuses.h"

#define CONTROL_TIMEOUT_USEC (300 * USEC_PER_SEC)

typedef struct Controlling {
    Worker *worker;
    Request *request;
    char *text;
    Ticket ticket;
    SupervisorCall call;
} Controlling;

static void on_reply(void *context, const Json *reply, Buf *line) {
    const Controlling *c = context;
    unsigned status = MHD_HTTP_OK;

    /* A reply that is a result means that the control was refused or failed. */
    if (result_status(reply) != STATUS_COUNT) {
        Reason reason = result_read(reply).reason;
        status = reason == REASON_ARTIFACT_CONFLICT ? MHD_HTTP_CONFLICT : result_http_status(reason);
        if (status == MHD_HTTP_OK)
            status =
                result_status(reply) == STATUS_DENIED ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
    answer_line(c->request, status, line);
}

static void on_failure(void *context, CallFailure failure, const char *message) {
    const Controlling *c = context;
    answer_refusal(c->request,
                   failure == CALL_GARBLED ? REFUSAL_EVIDENCE_REJECTED : REFUSAL_SUPERVISOR_UNAVAILABLE,
                   message);
}

static void advance(Worker *w) {
    for (Ticket *ticket; (ticket = queue_next(&w->controls));) {
        Controlling *c = ticket->holder;
        c->call = (SupervisorCall){
            .socket = &w->supervisor,
            .request = c->text,
            .request_length = strlen(c->text),
            .timeout_usec = CONTROL_TIMEOUT_USEC,
            .on_reply = on_reply,
            .on_failure = on_failure,
            .context = c,
        };
        call_start(&c->call, -1);
    }
}

static void on_end(void *context) {
    Controlling *c = context;

    call_done(&c->call);
    queue_leave(&c->worker->controls, &c->ticket);
    advance(c->worker);
    free(c->text);
    free(c);
}

static void serve_control(const Routed *routed, ControlKind kind) {
    static const RequestHooks hooks = { .on_end = on_end };
    const char *org = routed_text(routed, "orgId");
    Worker *w = routed->worker;

    autoptr(json) Json *control = control_new(kind);
    JSON_FOREACH (parameter, routed->parameters)
        json_set(control, parameter->key, json_copy(parameter));

    Controlling *c = new0(Controlling);
    *c = (Controlling){ w, routed->request, json_to_string(control, JSON_COMPACT), { .holder = c } };
    request_attach(c->request, &hooks, c);

    Ticket *displaced;
    if (queue_enter(&w->controls, &c->ticket, org ? org : "", &displaced) < 0)
        displaced = &c->ticket;
    if (displaced)
        answer_refusal(((Controlling *) displaced->holder)->request, REFUSAL_QUEUE_FULL, NULL);
    /* The store knows only the operations that have reached a supervisor. */
    if (kind == CONTROL_DELETE_RUN && displaced != &c->ticket)
        queued_forget_run(w, org, routed_text(routed, "runId"));
    advance(w);
}

void serve_runtimes(const Routed *routed) {
    serve_control(routed, CONTROL_RUNTIMES);
}

void serve_listing(const Routed *routed) {
    serve_control(routed, CONTROL_LIST_ARTIFACTS);
}

void serve_artifact_deletion(const Routed *routed) {
    serve_control(routed, CONTROL_DELETE_ARTIFACT);
}

void serve_run_deletion(const Routed *routed) {
    serve_control(routed, CONTROL_DELETE_RUN);
}
