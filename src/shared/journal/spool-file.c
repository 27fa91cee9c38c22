#include "shared/journal/spool-file.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/names.h"

#define TIME_DIGITS 17
/* This is twice the longest record that the registry signs, and its entry still fits in one datagram. */
#define FILE_MAX_BYTES (32 * KIB)

char *spool_file_name(const JournalEntry *entry) {
    return xasprintf("%0*" PRIu64 "-%s", TIME_DIGITS, entry->realtime_usec, entry->record_id);
}

const char *spool_file_parse_name(const char *name, uint64_t *ret_realtime_usec) {
    if (strspn(name, "0123456789") != TIME_DIGITS || name[TIME_DIGITS] != '-' ||
        !id_is_valid(name + TIME_DIGITS + 1))
        return NULL;
    if (ret_realtime_usec)
        *ret_realtime_usec = strtoull(name, NULL, 10);
    return name + TIME_DIGITS + 1;
}

ssize_t spool_file_write(int dir_fd, const JournalEntry *entry) {
    autofree char *name = spool_file_name(entry);
    autodone(buf) Buf text = { 0 };

    buf_append_string(&text, entry->receipt ? "{\"receipt\":" : "{\"record\":");
    json_format(entry->receipt ? entry->receipt : entry->record, JSON_COMPACT, &text);
    buf_append_string(&text, "}\n");
    if (text.length > FILE_MAX_BYTES)
        return -EFBIG;

    /* It is the folder's mode that keeps strangers out. */
    int r = file_replace_at(dir_fd, name, text.data, text.length, 0644, FILE_VOLATILE);
    return r < 0 ? r : (ssize_t) text.length;
}

int spool_file_parse(const char *name, const char *text, size_t length, SpoolFile *ret) {
    autodone(spool_file) SpoolFile file = { .name = xstrdup(name) };
    JournalEntry *entry = &file.entry;

    entry->record_id = spool_file_parse_name(file.name, &entry->realtime_usec);
    if (!entry->record_id)
        return -EINVAL;
    if (json_parse(text, length, JSON_LIMITS_TRUSTED, &file.document, NULL) < 0)
        return -EBADMSG;

    entry->receipt = json_get(file.document, "receipt");
    entry->record = json_get(entry->receipt ? entry->receipt : file.document, "record");
    if (!json_is(entry->record, JSON_OBJECT))
        return -EBADMSG;
    *ret = (SpoolFile){ *entry, move_ptr(&file.name), move_ptr(&file.document) };
    return 0;
}

int spool_file_read(int dir_fd, const char *name, SpoolFile *ret) {
    autodone(buf) Buf text = { .limit = FILE_MAX_BYTES };

    if (!spool_file_parse_name(name, NULL))
        return -EINVAL;

    /* The file may be another user's, so it may be a link, a folder or a FIFO. */
    autoclose int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int r = fd < 0 ? -errno : buf_read_all(&text, fd);
    if (r < 0)
        return r == -ELOOP || r == -EISDIR || r == -ENOBUFS ? -EBADMSG : r;
    return spool_file_parse(name, buf_string(&text), text.length, ret);
}

void spool_file_done(SpoolFile *file) {
    free(file->name);
    json_free(file->document);
    *file = (SpoolFile){ 0 };
}
