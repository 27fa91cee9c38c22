/* A list of files and folders, either in a run or in what a sandbox wrote. */
#pragma once

#include <sys/stat.h>

#include "base/hash.h"

typedef struct Entry {
    char *path;
    bool is_dir, executable;
    uint64_t bytes;
    struct timespec modified;

    /* Only for a file in a run. These show whether the file has been replaced since it was listed. */
    uint64_t inode, changed_nsec;

    /* The rest is only for a file that a sandbox wrote. */
    Hash hash;
    size_t transit_name; /* the number that is the file's name in transit */
    const char *skipped; /* why the file is not saved, or NULL if it is */
} Entry;

typedef struct Entries {
    Entry *items;
    size_t count;
} Entries;

Entry *entries_add(Entries *entries, const char *path, const struct stat *st);
/* Sorts by path, which puts a folder before its contents. */
void entries_sort(Entries *entries);
/* The list must be sorted. Returns NULL if no entry has this path. */
const Entry *entries_find(const Entries *entries, const char *path);
uint64_t entries_bytes(const Entries *entries);
void entries_done(Entries *entries);

/* Copies the entry's content from from_fd to a new file, and returns that file's descriptor. The copy keeps
 * the executable bit and the modification time, because tools such as make and git depend on them. */
int entry_copy(const Entry *entry, int from_fd, int dir_fd, const char *name);
