#include "shared/store/parcel.h"

#include "base/fd.h"
#include "base/fs.h"
#include "shared/sandbox-wire/parcel.h"

#define CHUNK_BYTES MIB

typedef struct Wrapping {
    int fd;
    Buf unwritten;
    const Waiter *waiter;
} Wrapping;

static void wrapping_done(Wrapping *s) {
    buf_done(&s->unwritten);
}

uint64_t parcel_bytes(const Entries *entries) {
    uint64_t bytes = 0;

    ENTRIES_FOREACH (entry, entries)
        bytes += sizeof(ParcelHeader) + strlen(entry->path) + entry->bytes;
    return bytes;
}

static int drain(Wrapping *s, size_t least_bytes) {
    if (s->unwritten.length < least_bytes)
        return 0;

    int r = fd_write_all(s->fd, s->unwritten.data, s->unwritten.length);
    buf_truncate(&s->unwritten, 0);
    return r;
}

static int add_content(Wrapping *s, int from_fd, uint64_t bytes) {
    int r = 0;

    while (bytes > 0 && r >= 0 && (r = waiter_check(s->waiter)) >= 0) {
        size_t wanted = min_u64(bytes, CHUNK_BYTES);
        buf_reserve(&s->unwritten, wanted);
        ssize_t n = read(from_fd, s->unwritten.data + s->unwritten.length, wanted);
        if (n <= 0)
            return n < 0 ? -errno : -EIO;
        buf_commit(&s->unwritten, (size_t) n);
        bytes -= (uint64_t) n;
        r = drain(s, CHUNK_BYTES);
    }
    return r;
}

static int add_entry(Wrapping *s, const Run *run, Entry *entry, const char *path) {
    autoclose int from_fd = S_ISREG(entry->mode) ? run_open_entry(run, entry) : -1;
    if (S_ISREG(entry->mode) && from_fd < 0)
        return from_fd;

    ParcelHeader header = { .content_bytes = entry->target ? strlen(entry->target) : entry->bytes,
                            .modified_sec = entry->modified.tv_sec,
                            .modified_nsec = (uint32_t) entry->modified.tv_nsec,
                            .mode = entry->mode,
                            .path_bytes = strlen(path) };
    buf_append(&s->unwritten, &header, sizeof header);
    buf_append_string(&s->unwritten, path);
    if (entry->target)
        buf_append_string(&s->unwritten, entry->target);

    int r = drain(s, CHUNK_BYTES);
    return r < 0 || from_fd < 0 ? r : add_content(s, from_fd, entry->bytes);
}

int parcel_write(const Run *run, const char *folder, Entries *entries, int fd, const Waiter *waiter,
                 Error *err) {
    autodone(wrapping) Wrapping s = { .fd = fd, .waiter = waiter };
    int r = 0;

    for (size_t i = 0; i < entries->count && r >= 0 && (r = waiter_check(waiter)) >= 0; i++) {
        Entry *entry = &entries->items[i];
        const char *path = streq(folder, "/") ? entry->path : startswith(entry->path, folder);
        r = add_entry(&s, run, entry, path ? path : ".");
    }
    if (r >= 0)
        r = drain(&s, 1);
    return r >= 0 ? 0 : fail_unless_stopped(err, r, "copy the folder into the workspace");
}
