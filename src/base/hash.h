/* SHA-256, in the form that evidence uses: "sha256:" and 64 lower-case hex digits. */
#pragma once

#include <sodium.h>

#include "base/macro.h"

#define HASH_PREFIX "sha256:"

typedef struct Hash {
    char text[sizeof HASH_PREFIX + 64]; /* empty when unknown */
} Hash;

typedef struct Hasher {
    crypto_hash_sha256_state state;
} Hasher;

Hasher hasher_start(void);
void hasher_add(Hasher *hasher, const void *data, size_t length);
Hash hasher_finish(Hasher *hasher);

Hash hash_bytes(const void *data, size_t length);
/* Hashes the whole file. The descriptor's offset does not matter, and does not change. */
int hash_fd(int fd, Hash *ret);
bool hash_is_valid(const char *text);

/* Returns this many random bytes, as a new string of lower-case hex digits. They are fit to be a secret. */
char *random_hex(size_t bytes);

/* Returns the digits alone, as sha256sum prints them. */
static inline const char *hash_hex(const Hash *hash) {
    return hash->text + strlen(HASH_PREFIX);
}
