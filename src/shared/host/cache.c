#include "shared/host/cache.h"

#include "base/fs.h"
#include "shared/host/slots.h"
#include "shared/host/stamps.h"

#define ENTRY_MAX_BYTES MIB

int cache_open(const Settings *settings) {
    autoclose int root_fd = dir_open_at(AT_FDCWD, settings->root);
    struct stat st;

    /* Root gets no cache in the service user's state directory, because it would leave files there that the
     * service could not replace. */
    if (root_fd < 0 || fstat(root_fd, &st) < 0 || (geteuid() == 0 && st.st_uid != 0))
        return -1;
    int fd = dir_make_at(root_fd, CACHE_DIR, 0700);
    return fd < 0 ? -1 : fd;
}

/* An entry's file holds this header, the key's source and then the data. The checksum only has to catch
 * accidents, since nobody but the service user can write to the cache. */
typedef struct Header {
    uint64_t source_length;
    unsigned char checksum[crypto_shorthash_BYTES]; /* of the data */
} Header;

static Header header_for(CacheKey key, const void *data, size_t length) {
    static const unsigned char no_secret[crypto_shorthash_KEYBYTES];
    Header header = { key.source_length };

    crypto_shorthash(header.checksum, data, length, no_secret);
    return header;
}

bool cache_get(int cache_fd, CacheKey key, Buf *ret) {
    autodone(buf) Buf entry = { .limit = ENTRY_MAX_BYTES };
    Hash file = hash_bytes(key.name, strlen(key.name));
    size_t start = sizeof(Header) + key.source_length;

    if (cache_fd < 0 || file_read_at(cache_fd, hash_hex(&file), &entry) < 0 || entry.length < start)
        return false;
    Header header = header_for(key, entry.data + start, entry.length - start);
    return memcmp(entry.data, &header, sizeof header) == 0 &&
           memcmp(entry.data + sizeof header, key.source, key.source_length) == 0 &&
           buf_append(ret, entry.data + start, entry.length - start) == 0;
}

void cache_put(int cache_fd, CacheKey key, const void *data, size_t length) {
    autodone(buf) Buf entry = { .limit = ENTRY_MAX_BYTES };
    Hash file = hash_bytes(key.name, strlen(key.name));
    Header header = header_for(key, data, length);

    /* A failure is ignored, because it only makes the next supervisor compute the data again. */
    if (cache_fd >= 0 && buf_append(&entry, &header, sizeof header) == 0 &&
        buf_append(&entry, key.source, key.source_length) == 0 && buf_append(&entry, data, length) == 0)
        (void) file_replace_at(cache_fd, hash_hex(&file), entry.data, entry.length, 0600, FILE_VOLATILE);
}

int cache_hash_file(int cache_fd, const char *path, int fd, Hash *ret) {
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;

    Stamp stamp = stamp_of(&st);
    CacheKey key = { path, &stamp, sizeof stamp };
    autodone(buf) Buf cached = { 0 };
    if (cache_get(cache_fd, key, &cached) && cached.length == sizeof *ret) {
        memcpy(ret, cached.data, sizeof *ret);
        return 0;
    }

    bool settled = stamp_is_settled(&stamp);
    int r = hash_fd(fd, ret);
    if (r >= 0 && settled)
        cache_put(cache_fd, key, ret, sizeof *ret);
    return r;
}
