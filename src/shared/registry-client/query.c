#include "shared/registry-client/query.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "shared/protocol/names.h"
#include "shared/registry-client/connect.h"

#define QUERY_TIMEOUT_USEC (20 * USEC_PER_SEC)
/* Every question is safe to repeat, so it is asked again if the registry restarts before answering. */
#define ATTEMPTS_MAX 5

struct RegistryQuery {
    char *socket_path, *id;
    Question question;
    uint64_t sent_realtime_usec; /* of the dispatch that a cancel means, or 0 */
    RegistryAnswered answered;
    void *context;
    sd_event_source *deadline;
    sd_bus *bus;
    unsigned attempts;
};

DEFINE_AUTOPTR(sd_event, event, sd_event_unref)

/* Each reader returns a positive number if the reply was whole. */

static int read_cancel(sd_bus_message *reply, const char *id, Json **answer) {
    const char *state = NULL;
    int r = sd_bus_message_read(reply, "s", &state);

    *answer = json_new_object();
    json_set_string(*answer, "id", id);
    json_set_string(*answer, "state", state);
    return r;
}

static int read_inspect(sd_bus_message *reply, UNUSED const char *id, Json **answer) {
    const char *text;
    int r = sd_bus_message_read(reply, "s", &text);
    return r > 0 && json_parse(text, strlen(text), JSON_LIMITS_DEFAULT, answer, NULL) >= 0;
}

/* The bus has no null, so an empty string stands for it. */
static void set_text(Json *row, const char *key, const char *text) {
    json_set_string(row, key, *text ? text : NULL);
}

static int compare_starts(const void *a, const void *b) {
    uint64_t x = json_u64_or(json_get(*(Json *const *) a, "startedMs"), 0);
    uint64_t y = json_u64_or(json_get(*(Json *const *) b, "startedMs"), 0);
    return (x > y) - (x < y);
}

static int read_operations(sd_bus_message *reply, UNUSED const char *unused, Json **answer) {
    const char *id, *org_id, *run_id, *op, *network, *state;
    uint64_t started_usec;
    uint32_t pid;
    int32_t slot;

    *answer = json_new_array();
    int r = sd_bus_message_enter_container(reply, 'a', "(" OPERATION_ROW ")");
    while (r > 0 && (r = sd_bus_message_read(reply, "(" OPERATION_ROW ")", &id, &org_id, &run_id, &op,
                                             &network, &state, &started_usec, &pid, &slot)) > 0) {
        Json *row = json_append(*answer, json_new_object());
        set_text(row, "id", id);
        set_text(row, "orgId", org_id);
        set_text(row, "runId", run_id);
        set_text(row, "op", op);
        set_text(row, "network", network);
        set_text(row, "state", state);
        json_set_u64(row, "startedMs", started_usec / USEC_PER_MSEC);
        json_set_u64(row, "pid", pid);
        json_set(row, "slot", slot < 0 ? json_new_null() : json_new_i64(slot));
    }
    if ((*answer)->count > 0)
        qsort((*answer)->items, (*answer)->count, sizeof(Json *), compare_starts);
    return r == 0;
}

static int read_leases(sd_bus_message *reply, UNUSED const char *unused, Json **answer) {
    const char *kind, *name, *state, *id;

    *answer = json_new_array();
    int r = sd_bus_message_enter_container(reply, 'a', "(" LEASE_ROW ")");
    while (r > 0 && (r = sd_bus_message_read(reply, "(" LEASE_ROW ")", &kind, &name, &state, &id)) > 0) {
        Json *row = json_append(*answer, json_new_object());
        set_text(row, "kind", kind);
        set_text(row, "name", name);
        set_text(row, "state", state);
        set_text(row, "id", id);
    }
    return r == 0;
}

static int read_counters(sd_bus_message *reply, UNUSED const char *unused, Json **answer) {
    const char *name;
    uint64_t value;

    *answer = json_new_object();
    int r = sd_bus_message_enter_container(reply, 'a', "{sv}");
    while (r > 0 && (r = sd_bus_message_read(reply, "{sv}", &name, "t", &value)) > 0) {
        autofree char *key = xstrdup(name);
        key[0] = (char) tolower((unsigned char) key[0]);
        json_set_u64(*answer, key, value);
    }
    return r == 0;
}

static const struct {
    const char *method;
    int (*read)(sd_bus_message *reply, const char *id, Json **answer);
} questions[] = {
    [QUESTION_CANCEL] = { "Cancel", read_cancel },
    [QUESTION_INSPECT] = { "Inspect", read_inspect },
    [QUESTION_OPERATIONS] = { "ListOperations", read_operations },
    [QUESTION_LEASES] = { "ListLeases", read_leases },
    [QUESTION_COUNTERS] = { "GetAll", read_counters },
};

static void query_end(RegistryQuery *query, int code, const Json *answer, const Error *err) {
    query->bus = sd_bus_close_unref(query->bus);
    (void) sd_event_source_set_enabled(query->deadline, SD_EVENT_OFF);
    query->answered(code, answer, err, query->context);
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused);

static int query_send(RegistryQuery *query, Error *err) {
    bool properties = query->question == QUESTION_COUNTERS;
    const char *argument = properties ? REGISTRY_INTERFACE : query->id;

    query->attempts++;
    query->bus = sd_bus_close_unref(query->bus);
    int r = registry_connect(query->socket_path, &query->bus, err);
    if (r < 0)
        return r;

    r = sd_bus_attach_event(query->bus, sd_event_source_get_event(query->deadline), SD_EVENT_PRIORITY_NORMAL);
    if (r >= 0 && query->sent_realtime_usec > 0)
        r = sd_bus_call_method_async(query->bus, NULL, NULL, REGISTRY_PATH, REGISTRY_INTERFACE, "CancelSent",
                                     on_reply, query, "st", query->id, query->sent_realtime_usec);
    else if (r >= 0)
        r = sd_bus_call_method_async(query->bus, NULL, NULL, REGISTRY_PATH,
                                     properties ? "org.freedesktop.DBus.Properties" : REGISTRY_INTERFACE,
                                     questions[query->question].method, on_reply, query, argument ? "s" : "",
                                     argument);
    return r < 0 ? fail(err, r, "ask the registry") : 0;
}

static int on_reply(sd_bus_message *reply, void *userdata, UNUSED sd_bus_error *unused) {
    RegistryQuery *query = userdata;
    const sd_bus_error *error = sd_bus_message_get_error(reply);
    autoptr(json) Json *answer = NULL;
    Error err = { 0 };
    int r = 0;

    /* The registry of version 0.1 has only Cancel. */
    bool is_older =
        query->sent_realtime_usec > 0 && sd_bus_error_has_name(error, SD_BUS_ERROR_UNKNOWN_METHOD);
    if (is_older)
        query->sent_realtime_usec = 0;

    if (error && (is_older || sd_bus_is_open(query->bus) <= 0) && query->attempts < ATTEMPTS_MAX) {
        r = query_send(query, &err);
        if (r >= 0)
            return 1;
    } else if (error)
        r = refuse(&err, -ENOTCONN, "ask the registry: %s", error->message ? error->message : error->name);
    else if (questions[query->question].read(reply, query->id, &answer) <= 0)
        r = fail(&err, -EBADMSG, "read the registry's answer");

    query_end(query, r, r < 0 ? NULL : answer, &err);
    return 1;
}

static int on_deadline(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *userdata) {
    Error err = { 0 };
    query_end(userdata, fail(&err, -ETIMEDOUT, "ask the registry"), NULL, &err);
    return 0;
}

/* The wall clock is read first, so a pause between the two readings can only make the result earlier. */
static uint64_t realtime_of(uint64_t monotonic_usec) {
    uint64_t realtime_usec = clock_usec(CLOCK_REALTIME);
    return realtime_usec - (now_usec() - monotonic_usec);
}

static int query_start(const Settings *settings, sd_event *event, Question question, const char *id,
                       uint64_t sent_usec, RegistryAnswered answered, void *context, RegistryQuery **ret,
                       Error *err) {
    bool takes_id = question == QUESTION_CANCEL || question == QUESTION_INSPECT;
    if (takes_id && !(id && id_is_valid(id)))
        return refuse(err, -EINVAL, "an operation's id must match " ID_PATTERN);

    autoptr(registry_query) RegistryQuery *query = new0(RegistryQuery);
    *query = (RegistryQuery){
        .socket_path = xstrdup(settings->registry_socket),
        .id = takes_id ? xstrdup(id) : NULL,
        .question = question,
        .sent_realtime_usec = sent_usec > 0 ? realtime_of(sent_usec) : 0,
        .answered = answered,
        .context = context,
    };

    int r = sd_event_add_time_relative(event, &query->deadline, CLOCK_MONOTONIC, QUERY_TIMEOUT_USEC, 0,
                                       on_deadline, query);
    if (r < 0)
        return fail(err, r, "ask the registry");
    r = query_send(query, err);
    if (r < 0)
        return r;
    *ret = move_ptr(&query);
    return 0;
}

int registry_query_start(const Settings *settings, sd_event *event, Question question, const char *id,
                         RegistryAnswered answered, void *context, RegistryQuery **ret, Error *err) {
    return query_start(settings, event, question, id, 0, answered, context, ret, err);
}

int registry_cancel_start(const Settings *settings, sd_event *event, const char *id, uint64_t sent_usec,
                          RegistryAnswered answered, void *context, RegistryQuery **ret, Error *err) {
    return query_start(settings, event, QUESTION_CANCEL, id, sent_usec, answered, context, ret, err);
}

void registry_query_free(RegistryQuery *query) {
    if (!query)
        return;
    sd_bus_close_unref(query->bus);
    sd_event_source_disable_unref(query->deadline);
    free(query->socket_path);
    free(query->id);
    free(query);
}

typedef struct KeptAnswer {
    bool known;
    int code;
    Json *answer;
    Error err;
} KeptAnswer;

static void keep_answer(int code, const Json *answer, const Error *err, void *context) {
    *(KeptAnswer *) context = (KeptAnswer){ true, code, answer ? json_copy(answer) : NULL, *err };
}

static int ask(const Settings *settings, Question question, const char *id, uint64_t sent_usec, Json **ret,
               Error *err) {
    autoptr(event) sd_event *event = NULL;
    autoptr(registry_query) RegistryQuery *query = NULL;
    KeptAnswer kept = { 0 };

    int r = sd_event_new(&event);
    if (r < 0)
        return fail(err, r, "create an event loop");
    r = query_start(settings, event, question, id, sent_usec, keep_answer, &kept, &query, err);
    if (r < 0)
        return r;

    while (!kept.known) {
        r = sd_event_run(event, UINT64_MAX);
        if (r < 0)
            return fail(err, r, "wait for the registry");
    }
    if (kept.code < 0)
        return refuse(err, kept.code, "%s", kept.err.message);
    *ret = kept.answer;
    return 0;
}

int registry_ask(const Settings *settings, Question question, const char *id, Json **ret, Error *err) {
    return ask(settings, question, id, 0, ret, err);
}

int registry_cancel_sent(const Settings *settings, const char *id, uint64_t sent_usec, Json **ret,
                         Error *err) {
    return ask(settings, QUESTION_CANCEL, id, sent_usec, ret, err);
}
