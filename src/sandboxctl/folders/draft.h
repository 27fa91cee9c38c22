/* A draft is a local file that is being downloaded. It is deleted unless it is committed, so a download that
 * fails leaves no half-written file, and leaves alone the file that it would have replaced. */
#pragma once

#include "sandboxctl/folders/node.h"

typedef struct Draft {
    int fd;
    int dir_fd;           /* the caller owns it */
    const char *name;     /* the caller owns it */
    char *temporary_name; /* NULL if the draft already has its final name */
    bool exists;
} Draft;

#define DRAFT_CLOSED ((Draft){ .fd = -1 })

/* Starts a file under a temporary name beside its final one. */
int draft_open(Draft *draft, int dir_fd, const char *name);
/* Like draft_open(), but uses the final name at once if nothing has it, which saves a rename. It is meant for
 * a file that is written within a moment. */
int draft_open_in_place(Draft *draft, int dir_fd, const char *name);
/* Gives the file the node's permission bits and time, and its final name. A link that has this name is
 * replaced, and not followed. */
int draft_commit(Draft *draft, const Node *node);
void draft_done(Draft *draft);

/* Returns a new random name for something that will be renamed into place. */
char *draft_new_name(void);
/* Gives an open file or folder the node's permission bits and time. Set-id bits are dropped. */
void node_apply(const Node *node, int fd);
