/* Walks and deletes directory trees that hostile code has made. These functions never follow a link, open
 * only directories, and use a fixed amount of stack and descriptors at any depth. If a directory's mode shuts
 * its owner out, they change the mode. The tree must not change while they work. */
#pragma once

#include <sys/stat.h>

typedef struct TreeEntry {
    int dir_fd; /* the directory that holds the entry */
    const char *name;
    const char *path; /* relative to the top of the walk */
    struct stat st;
} TreeEntry;

enum {
    TREE_CONTINUE,
    TREE_SKIP,      /* do not enter this directory */
    TREE_KEEP_MODE, /* enter it, and put its mode back on the way out, even if the walk fails */
};

/* Visits everything below dir_fd in name order, a directory before its contents. A negative return from the
 * visitor ends the walk and is passed on. */
typedef int (*TreeVisitor)(const TreeEntry *entry, void *context);
int tree_walk(int dir_fd, TreeVisitor visit, void *context);

/* Deletes everything below dir_fd. */
int tree_clear(int dir_fd);
/* Deletes name and all below it. It is fine if name does not exist. */
int tree_remove_at(int dir_fd, const char *name);
