/* A receipt is a record with the registry's signature: {receiptVersion, keyId, signature, record}. */
#pragma once

#include "shared/evidence/key.h"

#define RECEIPT_VERSION 1
#define RECEIPT_PURPOSE "humanwork-sandbox receipt v1"
/* The registry publishes its public key at this path below the runtime directory. */
#define RECEIPT_PUBLIC_KEY_FILE "registry/receipt.pub"

/* Adds the key that this host's registry has published. */
int receipt_host_key(const char *runtime_dir, Keyring *ring, Error *err);

Json *receipt_sign(const SigningKey *key, const Json *record);

/* Gives the record, which points into the receipt, if a trusted key signed it. Fails with -EINVAL if the
 * receipt is malformed, -ENOKEY if its key is not in the ring, and -EBADMSG if the signature does not hold.
 */
int receipt_check(const Keyring *trusted, const Json *receipt, const Json **ret_record, Error *err);
