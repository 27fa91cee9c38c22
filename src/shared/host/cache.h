/* A cache on disk, in which one short-lived supervisor leaves what it has computed for the next.
 *
 * Each entry stores the input that it was computed from, and a checksum, so a stale or half-written entry is
 * simply a miss. The input is stored whole because comparing it is much quicker than hashing it. With a
 * cache_fd of -1, nothing is stored or found. */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "shared/host/settings.h"

typedef struct CacheKey {
    const char *name;
    const void *source; /* the input: everything that the cached data depends on */
    size_t source_length;
} CacheKey;

/* Returns the cache directory's descriptor, or -1 if there is no cache that this process may use. */
int cache_open(const Settings *settings);

bool cache_get(int cache_fd, CacheKey key, Buf *ret);
void cache_put(int cache_fd, CacheKey key, const void *data, size_t length);

/* Hashes an open file. The file is read only if its stamp (stamps.h) differs from the one cached for path. */
int cache_hash_file(int cache_fd, const char *path, int fd, Hash *ret);
