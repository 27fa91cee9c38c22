/* The library's calls for sessions. Each is one request on the session's socket, and each result is verified.
 */
#include "shared/supervisor-client/session.h"

#include "base/alloc.h"
#include "library/private.h"

/* Input goes in pieces of this size, so that any length fits in the requests. */
#define INPUT_PIECE_BYTES MIB

struct hws_session {
    hws_client *client;
    Settings settings;
    SessionPlace place;
    char *dispatch; /* that opened it, or NULL if it was found by its id */
    char *text;     /* what the latest call returned to the caller */
    char *refusal;  /* the reason for which the latest call was refused */
};

void hws_session_free(hws_session *session) {
    if (!session)
        return;
    settings_done(&session->settings);
    session_place_done(&session->place);
    free(session->dispatch);
    free(session->text);
    free(session->refusal);
    free(session);
}

DEFINE_AUTOPTR(hws_session, handle, hws_session_free)

const char *hws_session_id(const hws_session *session) {
    return session->place.id;
}

const char *hws_session_refusal(const hws_session *session) {
    return session->refusal;
}

static int refusal_code(Reason reason) {
    switch (reason) {
    case REASON_SESSION_NOT_FOUND:
    case REASON_STEP_NOT_FOUND:
        return -ENOENT;
    case REASON_SESSION_ENDED:
        return -ESHUTDOWN;
    case REASON_STEP_ENDED:
        return -EPIPE;
    case REASON_CAPACITY_EXHAUSTED:
        return -EBUSY;
    case REASON_TIMEOUT:
        return -ETIMEDOUT;
    case REASON_INVALID_REQUEST:
        return -EINVAL;
    default:
        return -EPERM;
    }
}

static int take_refusal(hws_session *s, const Json *refusal) {
    const Result fields = result_read(refusal);

    s->refusal = xstrdup(result_reason_text(refusal));
    return refuse(&s->client->err, refusal_code(fields.reason), "%s: %s", s->refusal,
                  fields.message ? fields.message : "");
}

static int locate(hws_client *client, const SessionAddress *address, hws_session **ret) {
    autoptr(handle) hws_session *s = new0(hws_session);

    s->client = client;
    int r = settings_load(&s->settings, &client->err);
    if (r >= 0)
        r = session_locate(&s->place, &s->settings, address, &client->err);
    if (r >= 0)
        *ret = move_ptr(&s);
    return r;
}

int hws_session_find(hws_client *client, const char *org_id, const char *run_id, const char *session_id,
                     hws_session **ret) {
    autoptr(handle) hws_session *s = NULL;

    int r = locate(client, &(SessionAddress){ org_id, run_id, session_id }, &s);
    if (r < 0 || s->place.absence)
        return r < 0 ? r : take_refusal(s, s->place.absence);
    *ret = move_ptr(&s);
    return 0;
}

int hws_session_open(hws_client *client, const char *dispatch, hws_session **ret_session,
                     hws_result **ret_result) {
    if (!dispatch || !dispatch_opens_session(dispatch))
        return refuse(&client->err, -EINVAL,
                      "the dispatch is not a JSON object with \"op\": \"" SESSION_OP "\"");
    autoclose int fd = connect_to_supervisor(client);
    if (fd < 0)
        return fd;

    autoptr(json) Json *reply = NULL;
    int r = client_exchange(fd, &(Exchange){ dispatch, strlen(dispatch) }, &reply, &client->err);
    if (r < 0)
        return r;

    const Result fields = result_read(reply);
    bool is_open = fields.status == STATUS_OK;
    hws_session *s = NULL;
    if (is_open && (r = locate(client, &(SessionAddress){ fields.org_id, fields.run_id, fields.id }, &s)) < 0)
        return fail_within(&client->err, r, "the session has opened, but cannot be reached");
    if (s)
        s->dispatch = xstrdup(dispatch);
    *ret_session = s;
    *ret_result = judge_result(client, dispatch,
                               (SessionExpectations){ .form = is_open ? FORM_OPENING : FORM_OPERATION },
                               move_ptr(&reply));
    return 0;
}

static int pass_bytes(const hws_client *client, const char *stream, const Json *object, const char *key) {
    autodone(buf) Buf bytes = { 0 };

    result_stream_bytes(object, key, &bytes);
    return bytes.length == 0 || !client->on_output ||
                   client->on_output(stream, bytes.data, bytes.length, client->context)
               ? 0
               : -ECANCELED;
}

static int pass_event(const Json *event, void *client) {
    return pass_bytes(client, json_string(json_get(event, "event")), event, "data");
}

static int send_text(hws_session *s, const char *request, bool wants_output, Json **ret_reply) {
    Exchange x = { request, strlen(request), pass_event, wants_output, .context = s->client };
    autoptr(json) Json *reply = NULL;

    free(move_ptr(&s->refusal));
    int r = session_exchange(&s->settings, &s->place, &x, &reply, &s->client->err);
    if (r < 0 || is_session_refusal(reply))
        return r < 0 ? r : take_refusal(s, reply);
    if (ret_reply)
        *ret_reply = move_ptr(&reply);
    return 0;
}

/* Takes over the control. ret_reply may be NULL. */
static int send_control(hws_session *s, Json *control, Json **ret_reply) {
    autofree char *text = json_to_string(control, JSON_COMPACT);

    json_free(control);
    return send_text(s, text, false, ret_reply);
}

static hws_result *judge(hws_session *s, ResultForm form, const char *step_id, const Hash *request_hash,
                         Json *result) {
    const SessionExpectations expected = {
        .form = form, s->place.org_id, s->place.run_id, s->place.id, step_id, request_hash
    };
    return judge_result(s->client, s->dispatch, expected, result);
}

static const char *keep_text(hws_session *s, char *text) {
    free(s->text);
    return s->text = text;
}

/* ret_step_id is NULL for a step in the foreground. */
static int send_step(hws_session *s, const char *step, const char **ret_step_id, hws_result **ret_result) {
    autoptr(json) Json *request = NULL, *reply = NULL;
    Verdict verdict;
    Hash hash;

    free(move_ptr(&s->refusal));
    if (!step)
        return refuse(&s->client->err, -EINVAL, "the step is NULL");
    if (request_parse(step, strlen(step), &request, &hash, &verdict) < 0)
        return refuse(&s->client->err, -EINVAL, "the step: %s", verdict.err.message);
    if (json_get(request, "control"))
        return refuse(&s->client->err, -EINVAL, "this is a control, and not a step");
    if (json_is_true(json_find(request, "args.background")) != !!ret_step_id)
        return refuse(&s->client->err, -EINVAL,
                      "a step with \"background\": true goes to hws_session_start(), and any other to "
                      "hws_session_step()");

    int r = send_text(s, step, !ret_step_id && s->client->on_output, &reply);
    if (r < 0)
        return r;
    const char *started_id = json_get(reply, "eventType") ? NULL : json_string(json_get(reply, "id"));
    if (ret_step_id)
        *ret_step_id = started_id ? keep_text(s, xstrdup(started_id)) : NULL;
    *ret_result = ret_step_id && started_id
                      ? NULL
                      : judge(s, FORM_STEP, json_string(json_get(request, "id")), &hash, move_ptr(&reply));
    return 0;
}

int hws_session_step(hws_session *session, const char *step, hws_result **ret) {
    return send_step(session, step, NULL, ret);
}

int hws_session_start(hws_session *session, const char *step, const char **ret_step_id,
                      hws_result **ret_result) {
    const char *step_id = NULL;

    int r = send_step(session, step, &step_id, ret_result);
    if (r >= 0 && ret_step_id)
        *ret_step_id = step_id;
    return r;
}

int hws_session_read(hws_session *session, const char *step_id, uint64_t *offset, unsigned wait_ms,
                     hws_result **ret) {
    autoptr(json) Json *state = NULL;

    int r = send_control(session, session_read_new(step_id, *offset, wait_ms), &state);
    if (r < 0)
        return r;
    *offset = json_u64_or(json_get(state, "nextOffset"), *offset);
    if (pass_bytes(session->client, "stdout", state, "stdout") < 0 ||
        pass_bytes(session->client, "stderr", state, "stderr") < 0)
        return fail(&session->client->err, -ECANCELED, "pass on the step's output");

    bool has_ended = json_is(json_get(state, "result"), JSON_OBJECT);
    *ret = has_ended ? judge(session, FORM_STEP, step_id, NULL, json_take(state, "result")) : NULL;
    return 0;
}

int hws_session_write(hws_session *session, const char *step_id, const void *data, size_t length,
                      bool close) {
    const char *rest = data ? data : "";
    int r;

    if (!data && length > 0)
        return refuse(&session->client->err, -EINVAL, "the input is NULL");
    do {
        size_t piece = min_u64(length, INPUT_PIECE_BYTES);
        r = send_control(session, session_stdin_new(step_id, rest, piece, close && piece == length), NULL);
        rest += piece;
        length -= piece;
    } while (r >= 0 && length > 0);
    return r;
}

int hws_session_signal(hws_session *session, const char *step_id, const char *signal) {
    return send_control(session, session_signal_new(step_id, signal), NULL);
}

int hws_session_resize(hws_session *session, const char *step_id, unsigned columns, unsigned rows) {
    return send_control(session, session_resize_new(step_id, (TerminalSize){ columns, rows }), NULL);
}

int hws_session_describe(hws_session *session, const char **ret_json) {
    autoptr(json) Json *state = NULL;

    int r = send_control(session, session_control_new(SESSION_DESCRIBE, NULL), &state);
    if (r >= 0)
        *ret_json = keep_text(session, json_to_string(state, JSON_COMPACT));
    return r;
}

int hws_session_save(hws_session *session, hws_result **ret) {
    Json *result = NULL;

    int r = send_control(session, session_control_new(SESSION_SAVE, NULL), &result);
    if (r >= 0)
        *ret = judge(session, FORM_SAVE, NULL, NULL, result);
    return r;
}

int hws_session_close(hws_session *session, bool save, hws_result **ret) {
    Json *result = NULL;

    int r = send_control(session, session_close_new(save), &result);
    if (r < 0)
        return r;
    /* Only a save that has failed can stand in for the closing result. */
    const Result fields = result_read(result);
    bool is_failed_save = fields.status != STATUS_OK && streq(fields.event_type, SAVE_EVENT_TYPE);
    *ret = judge(session, is_failed_save ? FORM_SAVE : FORM_OPERATION, NULL, NULL, result);
    return 0;
}
