/* Ed25519 keys, in the PEM files that `openssl genpkey -algorithm ed25519` and `openssl pkey -pubout` write,
 * and signatures over JSON documents. */
#pragma once

#include <sodium/crypto_sign.h>

#include "base/json.h"

typedef struct PublicKey {
    unsigned char bytes[crypto_sign_PUBLICKEYBYTES];
} PublicKey;

typedef struct SigningKey {
    unsigned char secret[crypto_sign_SECRETKEYBYTES];
    PublicKey public;
} SigningKey;

/* The keys that a verifier trusts. */
typedef struct Keyring {
    PublicKey *keys;
    size_t count;
} Keyring;

int signing_key_generate(SigningKey *ret, Error *err);
int signing_key_read(int dir_fd, const char *path, SigningKey *ret, Error *err);
/* A new key is on disk, with mode 0600, before this returns. A damaged key is an error and is not replaced,
 * because receipts that it signed may still be in use. dir_fd must be an open directory. */
int signing_key_load_or_create(int dir_fd, const char *name, SigningKey *ret, Error *err);
/* Wipes the key from memory. */
void signing_key_done(SigningKey *key);

char *public_key_to_pem(const PublicKey *key);
/* Writes the file with mode 0644 in an open directory. */
int public_key_publish(const PublicKey *key, int dir_fd, const char *name, Error *err);
/* A key's id is the hash of its 32 bytes. */
Hash public_key_id(const PublicKey *key);

/* Each of these two adds all the public keys in the text, or fails and adds none. The text must hold at least
 * one. */
int keyring_add_pem(Keyring *ring, const char *text, size_t length, Error *err);
int keyring_add_file(Keyring *ring, const char *path, Error *err);
void keyring_add(Keyring *ring, const PublicKey *key);
const PublicKey *keyring_find(const Keyring *ring, const char *key_id);
void keyring_done(Keyring *ring);

/* The signed bytes are the purpose, a newline, and the canonical document, so that a signature made for one
 * purpose is worthless for another. Signatures are in base64. */
char *signature_make(const SigningKey *key, const char *purpose, const Json *document);
bool signature_holds(const PublicKey *key, const char *purpose, const Json *document, const char *signature);

/* Signs the document, and returns {version_key: version, "keyId", "signature", document_key: a copy of it}.
 */
Json *signed_envelope_new(const SigningKey *key, const char *purpose, const char *version_key,
                          uint64_t version, const char *document_key, const Json *document);
