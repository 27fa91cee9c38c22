/* Checks that a trusted key signed the receipt, and that its record is this result's. */

#include "base/alloc.h"
#include "shared/evidence/canonical.h"
#include "shared/evidence/receipt.h"
#include "shared/evidence/record.h"
#include "shared/verify/checks.h"

#define DIFFERS "differs from what the receipt records"

/* A finding can name a member only of these objects. Any other may have keys that a caller's code chose. */
static bool has_nameable_members(const char *key) {
    const ResultField *field = result_field_by_key(result_fields, key);
    return field ? field->type->fields != NULL : streq(key, "digests");
}

static bool is_plain_name(const char *key) {
    size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.");
    return length > 0 && length <= 32 && !key[length];
}

/* Names the field of the result that a member of the record stands for. */
static char *field_for(const char *parent, const char *key) {
    if (streq(key, "event") && !parent)
        return xstrdup("status");
    if (streq(key, "denialCounts") && !parent)
        return xstrdup("denials");
    if (!is_plain_name(key))
        return xstrdup(!parent || streq(parent, "digests") ? "result" : parent);
    return !parent || streq(parent, "digests") ? xstrdup(key) : xasprintf("%s.%s", parent, key);
}

/* Adds a finding for each member in which the two differ. Counting the shared keys is sound because no object
 * has a key twice: the parser refuses that. */
static void compare(const Check *c, const char *parent, const Json *ours, const Json *signed_object) {
    size_t shared = 0;

    JSON_FOREACH (member, signed_object) {
        const Json *own = json_get(ours, member->key);
        shared += own != NULL;
        if (own && json_equal(own, member))
            continue;
        if (!parent && has_nameable_members(member->key) && json_is(own, JSON_OBJECT) &&
            json_is(member, JSON_OBJECT)) {
            compare(c, member->key, own, member);
            continue;
        }
        autofree char *field = field_for(parent, member->key);
        find_fault_named(c, field, DIFFERS);
    }
    /* A key that only we have may be any text from the result, unless it is one of the record's own. */
    JSON_FOREACH (member, shared < ours->count ? ours : NULL)
        if (!json_get(signed_object, member->key)) {
            autofree char *field = field_for(parent, parent && !streq(parent, "digests") ? "" : member->key);
            find_fault_named(c, field, DIFFERS);
        }
}

const Json *check_signature(const Check *c, const Json *receipt) {
    static const Keyring no_keys = { 0 };
    const Keyring *keys = c->expected->keys;
    const Json *record = NULL;
    Error err;

    int r = receipt_check(keys ? keys : &no_keys, receipt, &record, &err);
    if (r == -ENOKEY && !keys)
        return json_get(receipt, "record");
    if (r == -ENOKEY)
        find_fault_named(c, "receipt.keyId", "is %s, which is not a trusted key",
                         json_string(json_get(receipt, "keyId")));
    else if (r == -EBADMSG)
        find_fault_named(c, "receipt.signature", "does not hold for receipt.record");
    else if (r < 0)
        find_fault_named(c, "receipt", "is not a receipt of version %d", RECEIPT_VERSION);
    return record;
}

void check_receipt(const Check *c) {
    static const char *const whose[FORM_COUNT] = { "an operation's", "an opening's", "a step's", "a save's" };

    if (!c->result.receipt) {
        if (c->ok || !c->expected->accept_unsigned_failure)
            find_fault_named(c, "receipt", "is null, so nothing vouches for this result");
        return;
    }

    const Json *record = check_signature(c, c->result.receipt);
    if (!record)
        return;
    if (record_form(record) != c->session->form ||
        json_u64_or(json_get(record, "recordVersion"), 0) != RECORD_VERSION) {
        find_fault_named(c, "receipt.record", "is not %s record of version %d", whose[c->session->form],
                         RECORD_VERSION);
        return;
    }

    autoptr(json) Json *ours = record_after_model(c->document, record);
    autoptr(json) Json *normalized = json_is_normalized(record) ? NULL : json_copy_normalized(record);
    compare(c, NULL, ours, normalized ? normalized : record);
}
