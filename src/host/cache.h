/* What one short-lived supervisor works out for the next. Each entry is sealed with a hash of its content and
 * of what it was made from, so a stale or torn one is simply a miss. A cache_fd of -1 caches nothing. */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "host/settings.h"

/* -1 where there is no cache that we may use. */
int cache_open(const Settings *settings);

bool cache_get(int cache_fd, const char *name, const Hash *made_from, Buf *ret);
void cache_put(int cache_fd, const char *name, const Hash *made_from, const void *data, size_t length);

/* The hash of an open file, read only if its inode or ctime is new. */
int cache_hash_file(int cache_fd, const char *path, int fd, Hash *ret);
