#include "registry/spool.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "shared/protocol/names.h"

/* file_replace_at() gives a file such a name until it is whole. */
#define DRAFT_PREFIX ".#"

struct Spool {
    char *path;
    int dir_fd;
    uint64_t limit_bytes;
    atomic_int write_error; /* of the last write, or 0 */

    pthread_mutex_t lock; /* guards the members below */
    TAILQ_HEAD(, Spooled) records;
    uint64_t count, bytes;
};

/* Takes over the name. */
static void enlist(Spool *spool, char *name, uint64_t size) {
    Spooled *record = new0(Spooled);
    record->name = name;
    record->record_id = spool_file_parse_name(name, &record->realtime_usec);
    record->bytes = max_u64((size + SPOOL_BLOCK_BYTES - 1) / SPOOL_BLOCK_BYTES, 1) * SPOOL_BLOCK_BYTES;

    pthread_mutex_lock(&spool->lock);
    TAILQ_INSERT_TAIL(&spool->records, record, link);
    spool->count++;
    spool->bytes += record->bytes;
    pthread_mutex_unlock(&spool->lock);
}

static void delist(Spool *spool, Spooled *record) {
    pthread_mutex_lock(&spool->lock);
    TAILQ_REMOVE(&spool->records, record, link);
    spool->count--;
    spool->bytes -= record->bytes;
    pthread_mutex_unlock(&spool->lock);

    free(record->name);
    free(record);
}

int spool_open(const char *path, uint64_t limit_bytes, Spool **ret, Error *err) {
    autoptr(spool) Spool *spool = new0(Spool);
    autodone(strv) Strv names = { 0 };

    *spool =
        (Spool){ xstrdup(path), dir_open_at(AT_FDCWD, path), limit_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };
    TAILQ_INIT(&spool->records);
    int r = spool->dir_fd < 0 ? spool->dir_fd : dir_list(spool->dir_fd, &names);
    if (r < 0)
        return fail(err, r, "open the spool %s, which `sandboxctl setup` makes", path);

    STRV_FOREACH (name, &names) {
        struct stat st;
        if (startswith(name, DRAFT_PREFIX))
            (void) unlinkat(spool->dir_fd, name, 0);
        else if (spool_file_parse_name(name, NULL))
            enlist(spool, xstrdup(name),
                   fstatat(spool->dir_fd, name, &st, 0) < 0 ? 0 : (uint64_t) st.st_size);
    }
    *ret = move_ptr(&spool);
    return 0;
}

void spool_free(Spool *spool) {
    for (Spooled *record = TAILQ_FIRST(&spool->records), *next; record; record = next) {
        next = TAILQ_NEXT(record, link);
        delist(spool, record);
    }
    close_fd(&spool->dir_fd);
    free(spool->path);
    free(spool);
}

Backlog spool_backlog(Spool *spool) {
    uint64_t now = clock_usec(CLOCK_REALTIME);

    pthread_mutex_lock(&spool->lock);
    const Spooled *oldest = TAILQ_FIRST(&spool->records);
    uint64_t age_usec = oldest ? now - min_u64(now, oldest->realtime_usec) : 0;
    Backlog backlog = { spool->count, spool->bytes, spool->limit_bytes, age_usec / USEC_PER_SEC };
    pthread_mutex_unlock(&spool->lock);
    return backlog;
}

int spool_check_room(Spool *spool, Error *err) {
    Backlog backlog = spool_backlog(spool);
    if (backlog.bytes >= backlog.limit_bytes)
        return refuse(err, -ENOBUFS,
                      "%" PRIu64 " records are waiting for the journal, and no more can be kept; "
                      "see `systemctl status systemd-journald`",
                      backlog.records);

    struct statvfs disk;
    int r = fstatvfs(spool->dir_fd, &disk) < 0 ? -errno : spool->write_error;
    if (r < 0)
        return refuse(err, -ENOBUFS, "no record can be written to %s: %s", spool->path, strerror(-r));

    /* A filesystem that has no fixed number of inodes reports a total of 0. */
    uint64_t free_bytes = (uint64_t) disk.f_bavail * disk.f_frsize;
    if (free_bytes < SPOOL_RESERVE_BYTES)
        return refuse(err, -ENOBUFS, "the disk of %s has %s free, and records need %s", spool->path,
                      format_bytes(free_bytes).text, format_bytes(SPOOL_RESERVE_BYTES).text);
    if (disk.f_files > 0 && disk.f_favail < SPOOL_RESERVE_BYTES / SPOOL_BLOCK_BYTES)
        return refuse(err, -ENOBUFS, "the disk of %s has too few inodes left for records", spool->path);
    return 0;
}

int spool_add(Spool *spool, const JournalEntry *entry) {
    if (!id_is_valid(entry->record_id))
        return -EINVAL;
    if (spool_backlog(spool).bytes >= spool->limit_bytes + SPOOL_RESERVE_BYTES)
        return -ENOBUFS;

    ssize_t size = spool_file_write(spool->dir_fd, entry);
    spool->write_error = size < 0 ? (int) size : 0;
    if (size < 0)
        return (int) size;
    enlist(spool, spool_file_name(entry), (uint64_t) size);
    return 0;
}

Spooled *spool_next(Spool *spool, const Spooled *record) {
    pthread_mutex_lock(&spool->lock);
    Spooled *next = record ? TAILQ_NEXT(record, link) : TAILQ_FIRST(&spool->records);
    pthread_mutex_unlock(&spool->lock);
    return next;
}

int spool_read(const Spool *spool, const Spooled *record, SpoolFile *ret) {
    return spool_file_read(spool->dir_fd, record->name, ret);
}

void spool_remove(Spool *spool, Spooled *record) {
    /* If the file stays, the next registry finds its record in the journal, and tries again. */
    (void) unlinkat(spool->dir_fd, record->name, 0);
    delist(spool, record);
}

void spool_sync(Spool *spool, uint64_t count) {
    bool any = false;

    for (Spooled *record = NULL; count > 0 && (record = spool_next(spool, record)); count--) {
        if (record->synced)
            continue;
        autoclose int fd = openat(spool->dir_fd, record->name, O_RDONLY | O_CLOEXEC);
        record->synced = fd >= 0 && fsync(fd) == 0;
        any = true;
    }
    if (any)
        (void) fsync(spool->dir_fd);
}

void spool_retry_disk(Spool *spool) {
    static const char block[SPOOL_BLOCK_BYTES];

    if (spool->write_error == 0)
        return;
    spool->write_error =
        file_replace_at(spool->dir_fd, DRAFT_PREFIX "trial", block, sizeof block, 0600, FILE_VOLATILE);
    (void) unlinkat(spool->dir_fd, DRAFT_PREFIX "trial", 0);
}
