/* Remembers what files looked like when they were used, to tell later whether any has changed. */
#pragma once

#include <sys/stat.h>

#include "base/macro.h"

/* Nobody can set ctime back, so an equal stamp means equal content. All zero for a missing file. */
typedef struct Stamp {
    uint64_t device, inode, size, changed_nsec;
} Stamp;

Stamp stamp_of(const struct stat *st);

typedef struct StampedPath StampedPath;

typedef struct Stamps {
    StampedPath *paths;
    size_t count;
} Stamps;

/* Call before reading, so that a change in between shows. */
void stamps_add(Stamps *stamps, const char *path);
bool stamps_hold(const Stamps *stamps);
void stamps_done(Stamps *stamps);
