#include "shared/protocol/result.h"

#include "base/alloc.h"
#include "base/text.h"

const char *const form_event_types[FORM_COUNT] = {
    [FORM_OPERATION] = RESULT_EVENT_TYPE,
    [FORM_OPENING] = OPENING_EVENT_TYPE,
    [FORM_STEP] = STEP_EVENT_TYPE,
    [FORM_SAVE] = SAVE_EVENT_TYPE,
};

ResultForm form_from_event_type(const char *event_type) {
    for (ResultForm form = 0; form < FORM_COUNT; form++)
        if (streq(event_type, form_event_types[form]))
            return form;
    return FORM_OPERATION;
}

Forms form_bit(ResultForm form, const char *op) {
    return form == FORM_OPERATION && streq(op, SESSION_OP) ? IN_CLOSING : (Forms) (1 << form);
}

static Forms form_bit_of(const Result *result) {
    return form_bit(form_from_event_type(result->event_type), result->op);
}

Cleanup cleanup_of_nothing(void) {
    return (Cleanup){ .present = true,
                      .process_tree_reaped = true,
                      .cgroup_killed = FLAG_FALSE,
                      .cgroup_removed = FLAG_TRUE,
                      .workspace_torn_down = true,
                      .quota_released = FLAG_TRUE };
}

/* Nobody has seen what a lost supervisor left behind. */
static Cleanup cleanup_of_loss(void) {
    return (Cleanup){ .present = true,
                      .cgroup_killed = FLAG_FALSE,
                      .cgroup_removed = FLAG_FALSE,
                      .quota_released = FLAG_FALSE };
}

Result result_start(const Identity *identity, Reason reason, const char *message) {
    const Identity who = identity ? *identity : (Identity){ 0 };
    Result result = {
        .present = true,
        .schema_version = RESULT_SCHEMA_VERSION,
        .event_type = RESULT_EVENT_TYPE,
        .id = who.id,
        .org_id = who.org_id,
        .run_id = who.run_id,
        .correlation_id = who.correlation_id,
        .op = who.op,
        .requested_network = who.network,
        .denials = { .present = true },
        .landlock = { .present = true, .reason = "not_started" },
        .cleanup = reason == REASON_SUPERVISOR_LOST ? cleanup_of_loss() : cleanup_of_nothing(),
    };

    result_set_outcome(&result, reason, message);
    return result;
}

void result_set_outcome(Result *result, Reason reason, const char *message) {
    result->status = reason_status(reason);
    result->reason = reason;
    result->message = message;
}

void result_set_form(Result *result, ResultForm form) {
    result->event_type = form_event_types[form];
    if (form == FORM_STEP)
        result->input.present = true;
}

/* Each struct of a result begins with `present`, so write_struct() and read_struct() can reach that flag
 * through a pointer to any of them. */

static Json *write_struct(const ResultField *fields, const void *owner, Forms form);

static Json *write_member(const ResultField *field, const void *owner, Forms form) {
    const void *member = (const char *) owner + field->offset;

    if (field->type->fields)
        return write_struct(field->type->fields, member, form);
    if (field->type->json_type == JSON_ARRAY && field->presence == PRESENCE_ALWAYS &&
        !*(const AnyArray *) member)
        return json_new_array();
    return field->type->write(member);
}

static Json *write_struct(const ResultField *fields, const void *owner, Forms form) {
    if (!*(const bool *) owner)
        return json_new_null();

    Json *object = json_new_object();
    for (const ResultField *field = fields; field->key; field++)
        if (field->forms & form)
            json_add(object, field->key, write_member(field, owner, form));
    return object;
}

static void read_struct(const ResultField *fields, const Json *object, void *owner) {
    *(bool *) owner = json_is(object, JSON_OBJECT);

    for (const ResultField *field = fields; field->key; field++) {
        const Json *value = json_get(object, field->key);
        void *member = (char *) owner + field->offset;

        if (!value || value->type == JSON_NULL)
            continue;
        if (field->type->fields)
            read_struct(field->type->fields, value, member);
        else
            (void) field->type->read(value, member);
    }
}

Json *result_write(const Result *result) {
    return write_struct(result_fields, result, form_bit_of(result));
}

Json *result_new(const Identity *identity, Reason reason, const char *message) {
    Result result = result_start(identity, reason, message);
    return result_write(&result);
}

void result_write_member(const Result *result, const void *member, Json *object) {
    for (const ResultField *field = result_fields; field->key; field++)
        if ((const char *) result + field->offset == member)
            json_set(object, field->key, write_member(field, result, form_bit_of(result)));
}

Result result_read(const Json *document) {
    Result result = { .status = STATUS_COUNT };

    read_struct(result_fields, document, &result);
    return result;
}

Status result_status(const Json *document) {
    return status_from_name(json_string(json_get(document, "status")));
}

const char *result_reason_text(const Json *document) {
    const char *text = json_string(json_get(document, "reason"));
    return text ? text : "failed";
}

void result_stream_bytes(const Json *document, const char *key, Buf *out) {
    autofree char *exact_key = xasprintf("%sBase64", key);
    const Json *exact = json_get(document, exact_key), *text = json_get(document, key);

    if (json_string(exact) && base64_decode(exact->text, exact->length, out) >= 0)
        return;
    if (json_string(text))
        buf_append(out, text->text, text->length);
}
