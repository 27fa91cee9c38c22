#include "sandboxctl/document.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/text.h"

static const char *display_name(const char *path) {
    return streq(path, "-") ? "standard input" : path;
}

static int open_document(const char *path) {
    return streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                            : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

int document_read_text(const char *path, Buf *out, Error *err) {
    autoclose int fd = open_document(path);

    int r = fd < 0 ? -errno : buf_read_all(out, fd);
    if (r == -ENOBUFS)
        return refuse(err, r, "%s is larger than %s", display_name(path), format_bytes(out->limit).text);
    return r < 0 ? fail(err, r, "read %s", display_name(path)) : 0;
}

int document_read(const char *path, uint64_t max_bytes, Json **ret, Error *err) {
    autodone(buf) Buf text = { .limit = max_bytes };

    int r = document_read_text(path, &text, err);
    if (r < 0)
        return r;
    r = json_parse(buf_string(&text), text.length, JSON_LIMITS_TRUSTED, ret, err);
    if (r < 0)
        return fail_within(err, r, "%s:%zu", display_name(path),
                           json_line_at(buf_string(&text), err->offset));
    return 0;
}

int document_read_sequence(const char *path, JsonSequence *sequence, Error *err) {
    autoclose int fd = open_document(path);
    char chunk[64 * KIB];

    for (ssize_t n = 1; n > 0;) {
        n = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (n < 0)
            return fail(err, -errno, "read %s", display_name(path));
        int r =
            n > 0 ? json_sequence_feed(sequence, chunk, (size_t) n, err) : json_sequence_end(sequence, err);
        if (r < 0)
            return fail_within(err, r, "%s:%" PRIu64, display_name(path), sequence->newlines + 1);
    }
    if (sequence->count == 0 && !sequence->has_array)
        return refuse(err, -EINVAL, "%s is empty", display_name(path));
    return 0;
}
