/* That the receipt is signed, and that its record is this result's. */

#include "base/alloc.h"
#include "shared/evidence/receipt.h"
#include "shared/evidence/record.h"
#include "shared/verify/checks.h"

#define DIFFERS "differs from what the receipt records"

/* Only objects whose keys we defined are entered, so that a field's name is never a stranger's text. */
static const char *const entered[] = { "limits",      "landlock", "cleanup", "cutover", "usage",
                                       "enforcement", "proxy",    "digests", NULL };

static bool is_plain_name(const char *key) {
    size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.");
    return length > 0 && length <= 32 && !key[length];
}

/* The field of the result that a member of the record stands for. */
static char *field_for(const char *parent, const char *key) {
    if (streq(key, "event") && !parent)
        return xstrdup("status");
    if (streq(key, "denialCounts") && !parent)
        return xstrdup("denials");
    if (!is_plain_name(key))
        return xstrdup(!parent || streq(parent, "digests") ? "result" : parent);
    return !parent || streq(parent, "digests") ? xstrdup(key) : xasprintf("%s.%s", parent, key);
}

static void compare(const Check *c, const char *parent, const Json *ours, const Json *signed_object) {
    JSON_FOREACH (member, signed_object) {
        const Json *own = json_get(ours, member->key);
        if (own && json_equal(own, member))
            continue;
        if (!parent && list_find(entered, member->key) && json_is(own, JSON_OBJECT) &&
            json_is(member, JSON_OBJECT)) {
            compare(c, member->key, own, member);
            continue;
        }
        autofree char *field = field_for(parent, member->key);
        finding_add(c->findings, field, DIFFERS);
    }
    JSON_FOREACH (member, ours)
        if (!json_get(signed_object, member->key)) {
            autofree char *field = field_for(parent, parent && !streq(parent, "digests") ? "" : member->key);
            finding_add(c->findings, field, DIFFERS);
        }
}

static const Json *trusted_record(const Check *c, const Json *receipt) {
    static const Keyring no_keys = { 0 };
    const Keyring *keys = c->expected->keys;
    const Json *record = NULL;
    Error err;

    int r = receipt_check(keys ? keys : &no_keys, receipt, &record, &err);
    if (r == -ENOKEY && !keys)
        return json_get(receipt, "record");
    if (r == -ENOKEY)
        finding_add(c->findings, "receipt.keyId", "is %s, which is not a trusted key",
                    json_string(json_get(receipt, "keyId")));
    else if (r == -EBADMSG)
        finding_add(c->findings, "receipt.signature", "does not hold for receipt.record");
    else if (r < 0)
        finding_add(c->findings, "receipt", "is not a receipt of version %d", RECEIPT_VERSION);
    return record;
}

void check_receipt(const Check *c) {
    if (!is_known(c, "receipt")) {
        if (c->ok || !c->expected->accept_unsigned_failure)
            finding_add(c->findings, "receipt", "is null, so nothing vouches for this result");
        return;
    }

    const Json *record = trusted_record(c, field_of(c, "receipt"));
    if (!record)
        return;
    if (!streq(json_string(json_get(record, "kind")), RECORD_KIND_OPERATION) ||
        json_u64_or(json_get(record, "recordVersion"), 0) != RECORD_VERSION) {
        finding_add(c->findings, "receipt.record", "is not an operation's record of version %d",
                    RECORD_VERSION);
        return;
    }

    autoptr(json) Json *ours = record_from_result(c->result);
    autoptr(json) Json *theirs = json_copy_normalized(record);
    compare(c, NULL, ours, theirs);
}
