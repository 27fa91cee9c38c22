/* What one short-lived supervisor works out for the next. An entry holds the bytes that it was made from and
 * a checksum, so a stale or torn one is simply a miss. Comparing those bytes is much quicker than hashing
 * them. A cache_fd of -1 caches nothing. */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "shared/host/settings.h"

typedef struct CacheKey {
    const char *name;
    const void *source; /* all that the entry depends on */
    size_t source_length;
} CacheKey;

/* -1 where there is no cache that we may use. */
int cache_open(const Settings *settings);

bool cache_get(int cache_fd, CacheKey key, Buf *ret);
void cache_put(int cache_fd, CacheKey key, const void *data, size_t length);

/* The hash of an open file, read only if its inode or ctime is new. */
int cache_hash_file(int cache_fd, const char *path, int fd, Hash *ret);
