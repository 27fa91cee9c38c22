#include "base/buf.h"

#include "base/alloc.h"

#define FIRST_BYTES 56

void buf_done(Buf *b) {
    free(b->data);
    *b = (Buf){ .limit = b->limit };
}

static size_t buf_room(const Buf *b) {
    return (b->limit ? b->limit : SIZE_MAX / 4) - b->length;
}

size_t buf_reserve(Buf *b, size_t length) {
    length = min_u64(length, buf_room(b));
    if (!b->data || b->length + length >= b->allocated) {
        b->allocated = max_u64(b->length + length + 1, max_u64(b->allocated * 2, FIRST_BYTES));
        b->data = xreallocarray(b->data, b->allocated, 1);
        b->data[b->length] = '\0';
    }
    return length;
}

void buf_commit(Buf *b, size_t length) {
    b->length += length;
    b->data[b->length] = '\0';
}

int buf_append(Buf *b, const void *data, size_t length) {
    if (length > buf_room(b))
        return -ENOBUFS;
    if (b->length + length >= b->allocated)
        buf_reserve(b, length);
    if (length > 0)
        memcpy(b->data + b->length, data, length);
    buf_commit(b, length);
    return 0;
}

int buf_append_string(Buf *b, const char *s) {
    return buf_append(b, s, strlen(s));
}

int buf_printf(Buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *s = xvasprintf(format, args);
    va_end(args);
    return buf_append_string(b, s);
}

ssize_t buf_read(Buf *b, int fd) {
    size_t room = buf_reserve(b, b->allocated < 8 * KIB ? 4 * KIB : 64 * KIB);
    if (room == 0)
        return -ENOBUFS;

    ssize_t n = TEMP_FAILURE_RETRY(read(fd, b->data + b->length, room));
    if (n < 0)
        return -errno;
    buf_commit(b, (size_t) n);
    return n;
}

int buf_read_all(Buf *b, int fd) {
    ssize_t n;
    do
        n = buf_read(b, fd);
    while (n > 0);

    char more;
    if (n == -ENOBUFS && read(fd, &more, 1) == 0)
        return 0;
    return (int) n;
}

void buf_drop_front(Buf *b, size_t length) {
    length = min_u64(length, b->length);
    if (length == 0)
        return;
    b->length -= length;
    memmove(b->data, b->data + length, b->length + 1);
}

void buf_truncate(Buf *b, size_t length) {
    if (length < b->length)
        b->data[b->length = length] = '\0';
}

void buf_clear(Buf *b) {
    buf_truncate(b, 0);
}

const char *buf_string(const Buf *b) {
    return b->data ? b->data : "";
}

char *buf_steal(Buf *b) {
    char *data = b->data ? move_ptr(&b->data) : xstrdup("");
    buf_done(b);
    return data;
}
