/* A growing byte buffer with an optional limit. A refused call changes nothing. */
#pragma once

#include "base/macro.h"

typedef struct Buf {
    char *data; /* followed by a NUL; NULL until the first append */
    size_t length;
    size_t allocated;
    size_t limit; /* 0 means no limit, for a buffer whose source is bounded already */
} Buf;

void buf_done(Buf *b);

/* These fail only with -ENOBUFS, past the limit. */
int buf_append(Buf *b, const void *data, size_t length);
int buf_append_string(Buf *b, const char *s);
PRINTF(2, 3) int buf_printf(Buf *b, const char *format, ...);

/* Makes one read(). Returns the byte count, 0 at end-of-file, or -ENOBUFS if the buffer was already full. */
ssize_t buf_read(Buf *b, int fd);
/* Reads to end-of-file. -ENOBUFS if there is more than the limit. */
int buf_read_all(Buf *b, int fd);

/* Makes room for length more bytes, cut to the limit, at b->data + b->length. Returns how many fit. */
size_t buf_reserve(Buf *b, size_t length);
/* Counts bytes that were written into reserved room. */
void buf_commit(Buf *b, size_t length);

void buf_drop_front(Buf *b, size_t length);
/* Keeps at most the first length bytes. */
void buf_truncate(Buf *b, size_t length);
void buf_clear(Buf *b);

/* Returns the contents, or "" if nothing has been appended. */
const char *buf_string(const Buf *b);
char *buf_steal(Buf *b);
