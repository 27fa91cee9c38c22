/* The key that signs this host's receipts. This is the only code that holds it, and it runs only in the
 * registry, whose user alone can read the key's file. */
#pragma once

#include "base/json.h"

typedef struct Signer Signer;

/* Loads the key from key_dir, or makes one there. The public key is written to key_dir and to public_dir_fd,
 * where verifiers look for it. */
int signer_new(const char *key_dir, int public_dir_fd, Signer **ret, Error *err);
/* Wipes the key from memory. Accepts NULL. */
void signer_free(Signer *signer);

/* Returns the record's receipt. The record within it is verbatim JSON, written once in canonical form,
 * because the signature, the journal, the history and the reply all need those same bytes. */
Json *signer_sign(const Signer *signer, const Json *record);
/* Gives record_hash() of the record in a receipt from signer_sign(), without writing the record again. */
Hash signer_record_hash(const Json *receipt);
