/* Walking and deleting directory trees that hostile code has shaped. Neither follows a link, opens anything
 * but a directory, or recurses; each holds a fixed number of descriptors at any depth. Both give the owner
 * back the right to enter a directory that lacks it. Nothing may be changing the tree meanwhile. */
#pragma once

#include <sys/stat.h>

typedef struct TreeEntry {
    int dir_fd; /* its parent */
    const char *name;
    const char *path; /* from the root of the walk */
    struct stat st;
} TreeEntry;

enum {
    TREE_CONTINUE,
    TREE_SKIP, /* do not enter this directory */
};

/* Visits everything below dir_fd in name order, a directory before its contents. A negative return from the
 * visitor ends the walk and is passed on. */
typedef int (*TreeVisitor)(const TreeEntry *entry, void *context);
int tree_walk(int dir_fd, TreeVisitor visit, void *context);

/* Deletes everything below dir_fd. */
int tree_clear(int dir_fd);
/* Deletes name and all below it. It is fine if name does not exist. */
int tree_remove_at(int dir_fd, const char *name);
