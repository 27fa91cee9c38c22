/* Reads the entries of a tar archive or a zip from standard input, and refuses one that is cut off or
 * damaged. It does not judge where an entry would be written. */
#pragma once

#include <sys/stat.h>

#include "inside/archiver/faults.h"

typedef struct ArchiveReader ArchiveReader;

/* The strings last until the next reader_next(). */
typedef struct ArchiveEntry {
    const char *name;
    mode_t mode;              /* the type and the permission bits, as in st_mode */
    struct timespec modified; /* tv_nsec is UTIME_OMIT if the archive has no time for it */
    uint64_t bytes;           /* of a file, holes included */
    const char *target;       /* of a symbolic link */
    const char *original;     /* for a hard link: the name of the entry that it repeats; else NULL */
} ArchiveEntry;

/* A part of a file's content. The parts of a sparse file leave holes between them. */
typedef struct Extent {
    const void *data;
    size_t length;
    int64_t offset;
} Extent;

int reader_open(uint64_t max_bytes, ArchiveReader **ret, Error *err);
/* Returns 1 with an entry, or 0 once the whole upload has been read and found complete. */
int reader_next(ArchiveReader *reader, ArchiveEntry *ret, Error *err);
/* Returns 1 with the next part of the current entry's content, or 0 at its end. */
int reader_content(ArchiveReader *reader, Extent *ret, Error *err);
/* Returns how many bytes of the upload have been read. */
uint64_t reader_bytes(const ArchiveReader *reader);

void reader_free(ArchiveReader *reader);
DEFINE_AUTOPTR(ArchiveReader, reader, reader_free)
