#include "shared/verify/chain.h"

#include "base/alloc.h"
#include "shared/evidence/record.h"
#include "shared/verify/chain-order.h"
#include "shared/verify/checks.h"

#define NOT_ENCLOSED (-1)
/* A finding's field may be any short name from a record, so the number of different ones needs a limit. */
#define FIELDS_NAMED_MAX 128

struct ChainVerifier {
    Expectations expected;
    char *session_id; /* the one that is expected, or else that of the first record */
    ChainEntry *entries;
    size_t entry_count;
    uint32_t item_count;
    bool is_too_long;
    Strv fields_named;
    ChainVerdict verdict;
};

ChainVerifier *chain_verifier_new(const Expectations *expected, const char *session_id) {
    ChainVerifier *v = new0(ChainVerifier);

    v->expected = *expected;
    v->expected.accept_unsigned_failure = false;
    v->session_id = session_id ? xstrdup(session_id) : NULL;
    v->verdict = (ChainVerdict){ .findings = json_new_array(), .is_whole = true };
    return v;
}

void chain_verifier_free(ChainVerifier *v) {
    if (!v)
        return;
    free(v->session_id);
    free(v->entries);
    strv_done(&v->fields_named);
    chain_verdict_done(&v->verdict);
    free(v);
}

void chain_verdict_done(ChainVerdict *verdict) {
    json_free(verdict->findings);
    json_free(verdict->closing);
    *verdict = (ChainVerdict){ 0 };
}

/* A line of the log may have no other keys, or a result could pass for one and have its output go unchecked.
 */
static bool is_log_line(const Json *item) {
    static const char *const keys[] = { "version", "recordId", "timeMs", "record", "receipt", NULL };
    const Json *record = json_get(item, "record"), *signed_record = json_find(item, "receipt.record");

    if (!json_get(item, "recordId"))
        return false;
    JSON_FOREACH (member, item)
        if (!list_find(keys, member->key))
            return false;
    return !record || !signed_record || json_equal(record, signed_record);
}

const Json *chain_item_receipt(const Json *item) {
    return json_get(item, "receiptVersion") ? item : is_log_line(item) ? json_get(item, "receipt") : NULL;
}

/* Moves the check's findings to the verdict. Returns whether there were none. */
static bool take_findings(ChainVerifier *v, Whereabouts where, Check *c) {
    autoptr(json) Json *findings = c->findings;

    JSON_FOREACH (finding, findings) {
        const char *field = json_string(json_get(finding, "field"));
        if (strv_contains(&v->fields_named, field) || v->fields_named.count == FIELDS_NAMED_MAX)
            continue;
        strv_add(&v->fields_named, field);
        find_fault_in_record(v->verdict.findings, where, field, "%s",
                             json_string(json_get(finding, "problem")));
    }
    c->findings = json_new_array();
    return findings->count == 0;
}

static void enter_record(ChainVerifier *v, Whereabouts where, const Json *record, uint64_t sequence) {
    bool is_closing = !record_is_chained(record);
    const char *previous = json_string(json_find(record, is_closing ? "session.lastHash" : "previous"));
    ChainEntry *entry = ARRAY_PUSH(v->entries, v->entry_count);

    *entry = (ChainEntry){ where, sequence, record_hash(record), .is_step = record_form(record) == FORM_STEP,
                           .is_closing = is_closing };
    if (hash_is_valid(previous))
        memcpy(entry->previous.text, previous, sizeof entry->previous.text);
}

/* Checks that the document is what a trusted key signed, as a record of some session. */
static void check_origin(const Check *c, const Json *receipt, const char *session_id) {
    const Json *record = json_get(receipt, "record");

    if (!c->is_record)
        check_receipt(c);
    else if (check_signature(c, receipt) &&
             (record_form(record) != c->session->form ||
              json_u64_or(json_get(record, "recordVersion"), 0) != RECORD_VERSION))
        find_fault_named(c, "receipt.record", "is not a result's record of version %d", RECORD_VERSION);
    if (record && !session_id)
        find_fault_named(c, "receipt.record", "is not in the chain of any session");
}

/* result is NULL if only the receipt came. A record takes its place in the chain even if it is unsound, so
 * that one fault is not also reported as a gap. Returns whether it is a closing record. */
static bool add_record(ChainVerifier *v, Whereabouts where, const Json *result, const Json *receipt) {
    const Json *record = json_get(receipt, "record"), *document = result ? result : record;
    uint64_t sequence = 0;
    const char *session_id = record_session(record, &sequence);
    Check c;

    v->is_too_long |= v->entry_count == CHAIN_RECORDS_MAX;
    if (v->is_too_long)
        return false;
    if (session_id && !v->session_id)
        v->session_id = xstrdup(session_id);
    if (session_id)
        enter_record(v, where, record, sequence);

    SessionExpectations expected = { v->expected,
                                     form_from_event_type(json_string(json_get(document, "eventType"))),
                                     .session_id = v->session_id };
    bool has_form = check_begin(document, &expected, &c);
    c.is_record = !result;
    if (has_form)
        check_origin(&c, receipt, session_id);
    v->verdict.is_whole &= take_findings(v, where, &c);

    if (has_form && session_id) {
        /* The registry closes the chain of a lost supervisor, and does not know how the gate stood. */
        expected.common.accept_unsigned_failure = c.result.reason == REASON_SUPERVISOR_LOST;
        check_claims(&c, PRODUCTION_BACKEND);
        check_production(&c);
        take_findings(v, where, &c);
    }
    json_free(c.findings);
    return session_id && !record_is_chained(record);
}

static void add_enclosed(ChainVerifier *v, Whereabouts where, const Json *closing) {
    JSON_FOREACH (receipt, json_find(closing, "payload.receipts")) {
        where.enclosed++;
        add_record(v, where, NULL, receipt);
    }
}

void chain_verifier_add(ChainVerifier *v, const Json *item) {
    v->is_too_long |= v->item_count == CHAIN_RECORDS_MAX;
    if (v->is_too_long)
        return;

    Whereabouts where = { v->item_count++, NOT_ENCLOSED };
    const Json *bare = chain_item_receipt(item);

    /* A line of the log whose record is unsigned is judged as a result without a receipt. */
    if (json_is(bare, JSON_NULL)) {
        autoptr(json) Json *no_receipt = json_new_object();
        add_record(v, where, no_receipt, NULL);
        return;
    }
    if (!add_record(v, where, bare ? NULL : item, bare ? bare : json_get(item, "receipt")) ||
        v->verdict.closing)
        return;

    v->verdict.closing = json_copy(bare ? json_get(bare, "record") : item);
    if (bare)
        json_set(v->verdict.closing, "receipt", json_copy(bare));
    else
        add_enclosed(v, where, item);
}

ChainVerdict chain_verifier_finish(ChainVerifier *v) {
    ChainVerdict verdict = v->verdict;
    size_t earlier = verdict.findings->count;

    v->verdict = (ChainVerdict){ 0 };
    if (v->is_too_long) {
        autofree char *problem = xasprintf("are more than the %u that can be checked", CHAIN_RECORDS_MAX);
        find_fault_in_chain(verdict.findings, problem);
    } else
        verdict.records = check_chain_order(v->entries, v->entry_count, verdict.findings);

    for (size_t i = 0; i < verdict.records; i++)
        verdict.steps += v->entries[i].is_step;
    verdict.is_whole &= verdict.findings->count == earlier;
    return verdict;
}
