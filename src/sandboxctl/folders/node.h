/* A node describes one file, folder or symbolic link, whether it is in a run, in an archive or on this
 * machine. */
#pragma once

#include <sys/stat.h>

#include "base/macro.h"

typedef struct Node {
    char *path;  /* relative to the top of its tree, which itself has the empty path */
    mode_t mode; /* the type and the permission bits, as in st_mode */
    struct timespec modified;
    uint64_t bytes; /* of a file */
    char *target;   /* of a link */
} Node;

/* A list of nodes, which owns their strings. */
typedef struct Nodes {
    Node *items;
    size_t count;
} Nodes;

#define NODES_FOREACH(name, nodes) \
    for (Node *name = (nodes)->items; name && name < (nodes)->items + (nodes)->count; name++)

/* Whether the first node is a folder, and the second lies somewhere below it. */
bool node_holds(const Node *folder, const Node *node);

/* Appends a copy of the node. */
void nodes_add(Nodes *nodes, const Node *node);
/* Sorts by path, so that each folder is directly followed by all that it holds. */
void nodes_sort(Nodes *nodes);
/* Searches a sorted list. Returns NULL if no node has this path. */
Node *nodes_find(const Nodes *nodes, const char *path);
void nodes_done(Nodes *nodes);

/* Returns a new string with the two paths joined by a slash. Either may be empty. */
char *path_join(const char *folder, const char *path);
/* Returns the permission bits that this process's umask leaves of these. */
mode_t mode_after_umask(mode_t mode);
