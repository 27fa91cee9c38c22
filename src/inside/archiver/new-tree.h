/* The folder that an archive is unpacked into. Nothing here follows a link, and a later entry replaces an
 * earlier one of the same path. Paths are relative to the folder, and have no empty, "." or ".." parts. */
#pragma once

#include <sys/stat.h>

#include "inside/archiver/faults.h"

typedef struct NewTree {
    int fd;
    uint64_t files, folders, links, bytes; /* what it holds now */

    /* The folder of the latest entry stays open, because the next entry is usually in it too. */
    char *parent_path;
    int parent_fd;
    void *pending_folders; /* a tsearch() tree of the folders whose mode and time are still to be set */
} NewTree;

#define NEW_TREE_CLOSED ((NewTree){ .fd = -1, .parent_fd = -1 })

/* Creates the folder below dir_fd. An empty path means that directory itself. */
int new_tree_open(NewTree *t, int dir_fd, const char *folder, Error *err);

/* Each of these creates the missing folders above the path. An empty path is only for a folder, and means
 * the folder itself. */
int new_tree_add_folder(NewTree *t, const char *path, mode_t mode, struct timespec modified, Error *err);
int new_tree_add_link(NewTree *t, const char *path, const char *target, struct timespec modified, Error *err);
/* Returns a descriptor, through which the caller writes that many bytes and sets the time. */
int new_tree_add_file(NewTree *t, const char *path, mode_t mode, uint64_t bytes, Error *err);

/* Finds the file or the link that a hard link repeats, and returns the folder that holds it. */
int new_tree_find_original(const NewTree *t, const char *path, struct stat *ret, Error *err);

/* Gives the folders their modes and times. That waits until now, because a folder may be read-only, and
 * because each entry changes its folder's time. */
int new_tree_finish(NewTree *t, Error *err);
void new_tree_done(NewTree *t);
