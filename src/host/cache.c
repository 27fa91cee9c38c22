#include "host/cache.h"

#include "base/clock.h"
#include "base/fs.h"
#include "host/slots.h"
#include "host/stamps.h"

#define ENTRY_MAX_BYTES MIB
/* A second write within one tick of the file clock would leave ctime as it is. */
#define SETTLED_USEC (50 * USEC_PER_MSEC)

int cache_open(const Settings *settings) {
    autoclose int root_fd = dir_open_at(AT_FDCWD, settings->root);
    struct stat st;

    /* Root, looking at the service's state, must not leave files that the service cannot replace. */
    if (root_fd < 0 || fstat(root_fd, &st) < 0 || (geteuid() == 0 && st.st_uid != 0))
        return -1;
    int fd = dir_make_at(root_fd, CACHE_DIR, 0700);
    return fd < 0 ? -1 : fd;
}

static Hash seal_of(const Hash *made_from, const void *data, size_t length) {
    Hasher hasher = hasher_start();
    hasher_add(&hasher, made_from, sizeof *made_from);
    hasher_add(&hasher, data, length);
    return hasher_finish(&hasher);
}

bool cache_get(int cache_fd, const char *name, const Hash *made_from, Buf *ret) {
    autodone(buf) Buf entry = { .limit = ENTRY_MAX_BYTES };
    Hash file = hash_bytes(name, strlen(name));

    if (cache_fd < 0 || file_read_at(cache_fd, hash_hex(&file), &entry) < 0 || entry.length < sizeof(Hash))
        return false;
    size_t length = entry.length - sizeof(Hash);
    Hash seal = seal_of(made_from, entry.data, length);
    return memcmp(&seal, entry.data + length, sizeof seal) == 0 && buf_append(ret, entry.data, length) == 0;
}

void cache_put(int cache_fd, const char *name, const Hash *made_from, const void *data, size_t length) {
    autodone(buf) Buf entry = { 0 };
    Hash file = hash_bytes(name, strlen(name)), seal = seal_of(made_from, data, length);

    buf_append(&entry, data, length);
    buf_append(&entry, &seal, sizeof seal);
    if (cache_fd >= 0) /* Failure costs only time: the next supervisor works it out again. */
        (void) file_replace_at(cache_fd, hash_hex(&file), entry.data, entry.length, 0600, FILE_VOLATILE);
}

int cache_hash_file(int cache_fd, const char *path, int fd, Hash *ret) {
    struct stat st;
    if (fstat(fd, &st) < 0)
        return -errno;

    Stamp stamp = stamp_of(&st);
    Hash made_from = hash_bytes(&stamp, sizeof stamp);
    autodone(buf) Buf cached = { 0 };
    if (cache_get(cache_fd, path, &made_from, &cached) && cached.length == sizeof *ret) {
        memcpy(ret, cached.data, sizeof *ret);
        return 0;
    }

    bool settled = stamp.changed_nsec / 1000 + SETTLED_USEC < clock_usec(CLOCK_REALTIME);
    int r = hash_fd(fd, ret);
    if (r >= 0 && settled)
        cache_put(cache_fd, path, &made_from, ret, sizeof *ret);
    return r;
}
