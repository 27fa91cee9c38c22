#include "shared/journal/journal.h"

#include <inttypes.h>
#include <syslog.h>

#include "base/alloc.h"
#include "shared/evidence/record.h"
#include "shared/journal/socket.h"

/* These journal fields each repeat one of the record's, so that journalctl can match on it. */
static const struct {
    const char *field, *key;
} indexed[] = {
    { "SANDBOX_ORG_ID", "orgId" },
    { "SANDBOX_RUN_ID", "runId" },
    { "SANDBOX_CORRELATION_ID", "correlationId" },
    { "SANDBOX_OP", "op" },
    { "SANDBOX_STATUS", "status" },
    { "SANDBOX_REASON", "reason" },
    { "SANDBOX_EVENT", "event" },
};

static const char *text_of(const Json *record, const char *key, const char *fallback) {
    const char *text = json_string(json_get(record, key));
    return text ? text : fallback;
}

static char *subject_of(const Json *record) {
    const char *id = text_of(record, "id", "without an id"), *session_id = text_of(record, "sessionId", "?");

    switch (record_form(record)) {
    case FORM_OPENING:
        return xasprintf("Opening of session %s", session_id);
    case FORM_STEP:
        return xasprintf("Step %s of session %s", id, session_id);
    case FORM_SAVE:
        return xasprintf("Save of session %s", session_id);
    default:
        return xasprintf("Operation %s", id);
    }
}

static void add_message(Strv *fields, const Json *record) {
    const char *status = text_of(record, "status", NULL), *reason = text_of(record, "reason", NULL);
    autofree char *subject = subject_of(record);

    if (status)
        strv_addf(fields, "MESSAGE=%s: %s%s%s", subject, status, reason ? ", " : "", reason ? reason : "");
    else
        strv_addf(fields, "MESSAGE=%s %s/%s: %s", json_get(record, "pathHash") ? "An artifact of run" : "Run",
                  text_of(record, "orgId", "?"), text_of(record, "runId", "?"),
                  json_is_true(json_get(record, "deleted")) ? "deleted" : "nothing to delete");

    /* The priority is at least notice, because the supervisor's unit drops anything lower. */
    strv_addf(fields, "PRIORITY=%d", streq(status, "error") ? LOG_WARNING : LOG_NOTICE);
}

/* The caller chooses a step's id, and may choose an operation's. So only an operation has SANDBOX_OP_ID. */
static void add_ids(Strv *fields, const Json *record) {
    uint64_t sequence = 0;
    const char *id = text_of(record, "id", NULL), *session_id = record_session(record, &sequence);

    if (id && !record_is_chained(record))
        strv_addf(fields, "SANDBOX_OP_ID=%s", id);
    if (id && record_form(record) == FORM_STEP)
        strv_addf(fields, "SANDBOX_STEP_ID=%s", id);
    if (session_id) {
        strv_addf(fields, "SANDBOX_SESSION_ID=%s", session_id);
        strv_addf(fields, "SANDBOX_SEQUENCE=%" PRIu64, sequence);
    }
}

static void add_json(Strv *fields, const char *field, const Json *json) {
    autofree char *text = json_to_string(json, JSON_CANONICAL);
    strv_addf(fields, "%s=%s", field, text);
}

/* Adds the receipt without its copy of the record, which is in SANDBOX_EVIDENCE already. */
static void add_receipt(Strv *fields, const Json *receipt) {
    autoptr(json) Json *rest = json_new_object();

    JSON_FOREACH (member, receipt)
        if (!streq(member->key, "record"))
            json_set(rest, member->key, json_copy(member));
    add_json(fields, "SANDBOX_RECEIPT", rest);
}

static void add_entry(Strv *fields, const JournalEntry *entry) {
    const Json *record = entry->record, *receipt = entry->receipt;

    strv_add_all(fields,
                 record_is_chained(record) ? "MESSAGE_ID=" CHAIN_MESSAGE_ID : "MESSAGE_ID=" RECORD_MESSAGE_ID,
                 "SYSLOG_IDENTIFIER=humanwork-sandbox");
    add_message(fields, record);
    strv_addf(fields, "SANDBOX_RECORD_ID=%s", entry->record_id);
    add_ids(fields, record);
    for (size_t i = 0; i < ELEMENTS(indexed); i++)
        if (text_of(record, indexed[i].key, NULL))
            strv_addf(fields, "%s=%s", indexed[i].field, text_of(record, indexed[i].key, NULL));
    add_json(fields, "SANDBOX_EVIDENCE", receipt ? json_get(receipt, "record") : record);
    if (receipt)
        add_receipt(fields, receipt);
}

void journal_offer(const JournalEntry *entry) {
    autodone(strv) Strv fields = { 0 };
    autoclose int fd = journald_connect(JOURNALD_SOCKET);
    if (fd < 0)
        return;

    add_entry(&fields, entry);
    (void) journald_send(fd, &fields, 0);
}

int journal_replay(int fd, const JournalEntry *entry, uint64_t deadline_usec) {
    autodone(strv) Strv fields = { 0 };

    add_entry(&fields, entry);
    strv_addf(&fields, "SANDBOX_RECORD_USEC=%" PRIu64, entry->realtime_usec);
    return journald_send(fd, &fields, deadline_usec);
}
