/* A list of the files and folders in some tree. */
#pragma once

#include <sys/stat.h>

#include "base/hash.h"

typedef struct Entry {
    char *path;
    bool is_dir, executable;
    uint64_t bytes;
    struct timespec modified;

    uint64_t inode, changed_nsec; /* in the store: tells whether it has been replaced since */
    Hash hash;                    /* from a sandbox */
    size_t transit_name;          /* from a sandbox: its name in transit */
    const char *skipped;          /* from a sandbox: why it is not saved */
} Entry;

typedef struct Entries {
    Entry *items;
    size_t count;
} Entries;

Entry *entries_add(Entries *entries, const char *path, const struct stat *st);
/* By path, so a folder comes before what it holds. */
void entries_sort(Entries *entries);
/* In a sorted list. */
const Entry *entries_find(const Entries *entries, const char *path);
uint64_t entries_bytes(const Entries *entries);
void entries_done(Entries *entries);

/* Creates name with the entry's content, executable bit and modification time, which make and git go by.
 * Returns its descriptor. */
int entry_copy(const Entry *entry, int from_fd, int dir_fd, const char *name);
