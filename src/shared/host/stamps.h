/* Remembers what files looked like when they were used, to tell later whether any has changed. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

/* Nobody can set ctime back, so an equal stamp means equal content. All zero for a missing file. */
typedef struct Stamp {
    uint64_t device, inode, size, changed_nsec;
} Stamp;

Stamp stamp_of(const struct stat *st);
/* A second write within one tick of the file clock would leave ctime as it is. So only what is read once the
 * stamp has settled may be kept under it. */
bool stamp_is_settled(const Stamp *stamp);

typedef struct StampedPath StampedPath;

typedef struct Stamps {
    StampedPath *paths;
    size_t count;
} Stamps;

/* Call before reading, so that a change in between shows. */
void stamps_add(Stamps *stamps, const char *path);
bool stamps_hold(const Stamps *stamps);
bool stamps_are_settled(const Stamps *stamps);
/* As bytes, which are equal for equal paths and stamps. */
void stamps_append(const Stamps *stamps, Buf *out);
void stamps_done(Stamps *stamps);
