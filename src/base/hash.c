#include "base/hash.h"

#include "base/alloc.h"
Hasher hasher_start(void) {
    Hasher hasher;
    crypto_hash_sha256_init(&hasher.state);
    return hasher;
}

void hasher_add(Hasher *hasher, const void *data, size_t length) {
    if (length > 0)
        crypto_hash_sha256_update(&hasher->state, data, length);
}

Hash hasher_finish(Hasher *hasher) {
    unsigned char digest[crypto_hash_sha256_BYTES];
    Hash hash = { HASH_PREFIX };
    size_t prefix = strlen(HASH_PREFIX);

    crypto_hash_sha256_final(&hasher->state, digest);
    sodium_bin2hex(hash.text + prefix, sizeof hash.text - prefix, digest, sizeof digest);
    return hash;
}

Hash hash_bytes(const void *data, size_t length) {
    Hasher hasher = hasher_start();
    hasher_add(&hasher, data, length);
    return hasher_finish(&hasher);
}

int hash_fd(int fd, Hash *ret) {
    Hasher hasher = hasher_start();
    char chunk[32 * KIB];

    for (off_t offset = 0;;) {
        ssize_t n = TEMP_FAILURE_RETRY(pread(fd, chunk, sizeof chunk, offset));
        if (n < 0)
            return -errno;
        if (n == 0)
            break;
        hasher_add(&hasher, chunk, (size_t) n);
        offset += n;
    }
    *ret = hasher_finish(&hasher);
    return 0;
}

bool hash_is_valid(const char *text) {
    const char *hex = text ? startswith(text, HASH_PREFIX) : NULL;
    return hex && strspn(hex, "0123456789abcdef") == 64 && hex[64] == '\0';
}

char *random_hex(size_t bytes) {
    autofree unsigned char *random = xmalloc(bytes);

    randombytes_buf(random, bytes);
    return sodium_bin2hex(xmalloc(2 * bytes + 1), 2 * bytes + 1, random, bytes);
}
