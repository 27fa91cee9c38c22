#include "worker/session-state.h"

#include "base/alloc.h"
#include "shared/protocol/result.h"

static const char *text_of(const Json *object, const char *key) {
    return json_string(json_get(object, key));
}

bool is_session_of_run(const Json *operation, const SessionAddress *address) {
    return streq(text_of(operation, "op"), SESSION_OP) &&
           streq(text_of(operation, "orgId"), address->org_id) &&
           streq(text_of(operation, "runId"), address->run_id);
}

Json *session_brief_state_new(const SessionAddress *address, const char *word) {
    Json *state = json_new_object();

    json_set_string(state, "sessionId", address->session_id);
    json_set_string(state, "orgId", address->org_id);
    json_set_string(state, "runId", address->run_id);
    json_set_string(state, "state", word);
    return state;
}

static void add_ending(const Json *inspection, Json *state) {
    static const struct {
        const char *key, *source;
    } copied[] = {
        { "endedBy", "record.session.endedBy" },
        { "status", "record.status" },
        { "reason", "record.reason" },
        { "finishedMs", "finishedMs" },
        { "records", "record.session.records" },
        { "lastHash", "record.session.lastHash" },
        { "record", "record" },
        { "receipt", "receipt" },
    };

    for (size_t i = 0; i < ELEMENTS(copied); i++)
        json_set(state, copied[i].key, json_copy(json_find(inspection, copied[i].source)));
}

Json *session_state_new(const SessionAddress *address, const Json *inspection) {
    const Json *record = json_get(inspection, "record");
    bool has_ended = is_session_of_run(record, address) && json_is(json_get(record, "session"), JSON_OBJECT);
    if (!has_ended && !is_session_of_run(inspection, address))
        return NULL;

    bool is_opening = streq(text_of(inspection, "state"), "running") && !text_of(inspection, "socket");
    Json *state = session_brief_state_new(address, has_ended ? "ended" : is_opening ? "opening" : "ending");
    if (has_ended)
        add_ending(inspection, state);
    return state;
}

Json *session_state_refusal_new(const SessionAddress *address, const char *step_id, const Json *inspection) {
    autoptr(json) Json *state = session_state_new(address, inspection);

    if (!state || streq(text_of(state, "state"), "opening"))
        return session_refusal_new(address, step_id, REASON_SESSION_NOT_FOUND,
                                   state ? "the session is not open yet"
                                         : "this run has no such session on this host, nor a recent record "
                                           "of one");
    if (!text_of(state, "endedBy"))
        return session_refusal_new(address, step_id, REASON_SESSION_ENDED, "the session is ending");

    autofree char *message = xasprintf("the session has ended by %s (%s)", text_of(state, "endedBy"),
                                       text_of(state, "reason") ?: "ok");
    return session_refusal_new(address, step_id, REASON_SESSION_ENDED, message);
}
