#include "shared/evidence/receipt.h"

#include "base/alloc.h"
#include "base/json-fields.h"

typedef struct Receipt {
    uint64_t version;
    const char *key_id, *signature;
    const Json *record;
} Receipt;

static const Field receipt_fields[] = {
    { "receiptVersion", field_u64, offsetof(Receipt, version), FIELD_REQUIRED, RECEIPT_VERSION,
      RECEIPT_VERSION },
    { "keyId", field_string, offsetof(Receipt, key_id), FIELD_REQUIRED },
    { "signature", field_string, offsetof(Receipt, signature), FIELD_REQUIRED },
    { "record", field_object, offsetof(Receipt, record), FIELD_REQUIRED },
    { 0 },
};

int receipt_host_key(const char *runtime_dir, Keyring *ring, Error *err) {
    autofree char *path = xasprintf("%s/%s", runtime_dir, RECEIPT_PUBLIC_KEY_FILE);
    return keyring_add_file(ring, path, err);
}

Json *receipt_sign(const SigningKey *key, const Json *record) {
    return signed_envelope_new(key, RECEIPT_PURPOSE, "receiptVersion", RECEIPT_VERSION, "record", record);
}

int receipt_check(const Keyring *trusted, const Json *receipt, const Json **ret_record, Error *err) {
    Receipt fields = { 0 };

    int r = json_read_fields(receipt, receipt_fields, &fields, err);
    if (r < 0)
        return r;
    if (!hash_is_valid(fields.key_id))
        return refuse(err, -EINVAL, "its keyId is not a hash");

    const PublicKey *key = keyring_find(trusted, fields.key_id);
    if (!key)
        return refuse(err, -ENOKEY, "it names the key %s, which is not a trusted one", fields.key_id);
    if (!signature_holds(key, RECEIPT_PURPOSE, fields.record, fields.signature))
        return refuse(err, -EBADMSG, "its signature does not hold: the receipt was altered");
    *ret_record = fields.record;
    return 0;
}
