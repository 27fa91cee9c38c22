#include "worker/answer.h"

#include "shared/worker-api/api.h"

static const struct {
    unsigned status;
    const char *name, *message;
} refusals[REFUSAL_COUNT] = {
    [REFUSAL_INVALID_REQUEST] = { 400, "invalid_request", "the request is not valid" },
    [REFUSAL_UNAUTHORIZED] = { 401, "unauthorized",
                               "send the worker's token as Authorization: Bearer TOKEN" },
    [REFUSAL_NOT_FOUND] = { 404, "not_found", "there is no such route; operations go to POST " OPS_ROUTE },
    [REFUSAL_OPERATION_NOT_FOUND] = { 404, "operation_not_found",
                                      "this host has no such operation in flight, nor a recent record of "
                                      "one" },
    [REFUSAL_METHOD_NOT_ALLOWED] = { 405, "method_not_allowed", "the route takes the methods in Allow" },
    [REFUSAL_UNSUPPORTED_MEDIA_TYPE] = { 415, "unsupported_media_type",
                                         "send the bytes themselves, not compressed and not as a form" },
    [REFUSAL_QUEUE_FULL] = { 429, "queue_full", "the queue is full; try again shortly" },
    [REFUSAL_EVIDENCE_REJECTED] = { 502, "evidence_rejected", "the supervisor's answer failed the check" },
    [REFUSAL_SUPERVISOR_UNAVAILABLE] = { 503, "supervisor_unavailable",
                                         "the supervisor cannot be reached; check "
                                         "humanwork-sandbox-supervisor.socket" },
    [REFUSAL_REGISTRY_UNAVAILABLE] = { 503, "registry_unavailable",
                                       "the registry cannot be reached; check "
                                       "humanwork-sandbox-registry.service" },
    [REFUSAL_HOST_NOT_READY] = { 503, "host_not_ready",
                                 "the host cannot run sandboxes; `sandboxctl doctor` says why" },
    [REFUSAL_CUTOVER_NO_GO] = { 503, "cutover_no_go",
                                "the worker's stage is production, and the cutover gate is not GO; /health "
                                "says why" },
    [REFUSAL_SHUTTING_DOWN] = { 503, "shutting_down", "the worker is stopping" },
};

const char *refusal_name(Refusal refusal) {
    return refusals[refusal].name;
}

unsigned refusal_status(Refusal refusal) {
    return refusals[refusal].status;
}

const char *refusal_message(Refusal refusal) {
    return refusals[refusal].message;
}

void line_append(Buf *out, const Json *document) {
    json_format(document, JSON_COMPACT, out);
    buf_append_string(out, "\n");
}

void answer_line(Request *request, unsigned status, Buf *line) {
    request_answer(request, status, JSON_TYPE, line);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        request_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER,
                           status == MHD_HTTP_TOO_MANY_REQUESTS ? "1" : "5");
    if (status == MHD_HTTP_UNAUTHORIZED)
        request_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
}

void answer_json(Request *request, unsigned status, const Json *document) {
    Buf line = { 0 };
    line_append(&line, document);
    answer_line(request, status, &line);
}

void answer_refusal(Request *request, Refusal refusal, const char *message) {
    autoptr(json) Json *body = json_new_object();
    json_set_string(body, "reason", refusal_name(refusal));
    json_set_string(body, "message", message ? message : refusal_message(refusal));
    answer_json(request, refusal_status(refusal), body);
}
