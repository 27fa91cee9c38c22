#include "registry/history.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "shared/registry-client/names.h"

#define HISTORY_LINE_VERSION 1
#define LINE_MAX_BYTES (64 * KIB)

/* A registry may have been killed in the middle of a line, so the file is cut back to its last whole line. */
static int records_open(History *history) {
    history->fd = openat(history->dir_fd, RECORDS_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    off_t end = history->fd < 0 ? -1 : lseek(history->fd, 0, SEEK_END);
    if (end < 0)
        return -errno;

    off_t whole = end;
    for (char c; whole > 0 && pread(history->fd, &c, 1, whole - 1) == 1 && c != '\n';)
        whole--;
    history->size = (uint64_t) whole;
    return whole < end && ftruncate(history->fd, whole) < 0 ? -errno : 0;
}

static int records_rotate(History *history) {
    close_fd(&history->fd);
    if (renameat(history->dir_fd, RECORDS_FILE, history->dir_fd, OLDER_RECORDS_FILE) < 0 && errno != ENOENT)
        return -errno;
    return records_open(history);
}

int history_open(History *history, int dir_fd, HistoryLimits limits, Error *err) {
    history->dir_fd = dir_fd;
    history->max_size = limits.file_bytes;

    int r = records_open(history);
    if (r < 0)
        return fail(err, r, "open " RECORDS_FILE);
    return recent_open(dir_fd, "finished", limits.operations, &history->finished, err);
}

void history_done(History *history) {
    close_fd(&history->fd);
    recent_done(&history->finished);
}

static int records_append(History *history, const Buf *line, RecentEntry *entry) {
    int r = history->size + line->length > history->max_size ? records_rotate(history) : 0;
    if (r < 0)
        return r;

    ssize_t n = pwrite(history->fd, line->data, line->length, (off_t) history->size);
    if (n != (ssize_t) line->length)
        return n < 0 ? -errno : -ENOSPC;
    entry->offset = history->size;
    entry->length = line->length;
    history->size += line->length;
    return 0;
}

int history_add(History *history, const char *id, uint64_t started_realtime_usec, const char *record_id,
                const Json *receipt) {
    RecentEntry entry = { .realtime_usec = clock_usec(CLOCK_REALTIME),
                          .started_realtime_usec = started_realtime_usec };
    autoptr(json) Json *document = json_new_object();
    autodone(buf) Buf line = { 0 };

    json_set_u64(document, "version", HISTORY_LINE_VERSION);
    json_set_string(document, "recordId", record_id);
    json_set_u64(document, "timeMs", entry.realtime_usec / USEC_PER_MSEC);
    json_set(document, "receipt", json_copy(receipt));
    json_format(document, JSON_COMPACT, &line);
    buf_append_string(&line, "\n");

    /* Even if the line cannot be written, we still note that the operation has finished. */
    int appended = records_append(history, &line, &entry);
    CELL_SET_TEXT(entry.id, id);
    int r = id ? recent_add(&history->finished, entry) : 0;
    return appended < 0 ? appended : r;
}

static Json *receipt_in(int fd, const RecentEntry *entry) {
    autofree char *line = xcalloc(1, entry->length);
    autoptr(json) Json *document = NULL;

    if (pread(fd, line, entry->length, (off_t) entry->offset) != (ssize_t) entry->length ||
        json_parse(line, entry->length, JSON_LIMITS_DEFAULT, &document, NULL) < 0)
        return NULL;
    /* After a rotation, another line may lie in the same place. */
    if (!streq(json_string(json_find(document, "receipt.record.id")), entry->id) ||
        json_u64_or(json_get(document, "timeMs"), 0) != entry->realtime_usec / USEC_PER_MSEC)
        return NULL;
    return json_take(document, "receipt");
}

Json *history_receipt(const History *history, const RecentEntry *entry) {
    if (entry->length == 0 || entry->length > LINE_MAX_BYTES)
        return NULL;

    Json *receipt = receipt_in(history->fd, entry);
    if (receipt)
        return receipt;
    autoclose int older = openat(history->dir_fd, OLDER_RECORDS_FILE, O_RDONLY | O_CLOEXEC);
    return older < 0 ? NULL : receipt_in(older, entry);
}
