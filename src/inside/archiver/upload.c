#include "inside/archiver/upload.h"

#include "base/text.h"

#define MAGIC_MAX_BYTES 4

static ssize_t read_into_block(Upload *u, size_t offset, Error *err) {
    ssize_t n = TEMP_FAILURE_RETRY(read(STDIN_FILENO, u->block + offset, sizeof u->block - offset));
    if (n < 0)
        return fail(err, -errno, "read the archive");

    u->bytes += (uint64_t) n;
    if (u->bytes > u->max_bytes)
        return refuse(err, FAULT_TOO_LARGE, "the archive is larger than %s", format_bytes(u->max_bytes).text);
    return n;
}

int upload_start(Upload *u, uint64_t max_bytes, Error *err) {
    u->max_bytes = max_bytes;
    for (ssize_t n = 1; n > 0 && u->unread < MAGIC_MAX_BYTES; u->unread += (size_t) n)
        if ((n = read_into_block(u, u->unread, err)) < 0)
            return (int) n;
    return u->unread > 0 ? 0 : refuse(err, FAULT_BAD_ARCHIVE, "the content is empty, so it is no archive");
}

bool upload_starts_with(const Upload *u, const char *magic) {
    return u->unread >= strlen(magic) && memcmp(u->block, magic, strlen(magic)) == 0;
}

ssize_t upload_read(Upload *u, const void **ret_block, Error *err) {
    ssize_t n = u->unread > 0 ? (ssize_t) u->unread : read_into_block(u, 0, err);

    u->unread = 0;
    u->has_ended = n == 0;
    *ret_block = u->block;
    return n;
}
