/* Walks a session's live workspace in the order of a run's index, which is that of the whole paths. It meets
 * only what a save would keep. What another step removes meanwhile is passed over. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

typedef struct LiveEntry {
    const char *path; /* from the top of the workspace, which is the current directory */
    int dir_fd;
    const char *name;
    struct stat st;
    const char *target; /* only for a link */
} LiveEntry;

#define WALK_DONE (-1)

typedef struct LiveWalk {
    const char *prefix;        /* Only the paths that start with this are met, */
    const char *from;          /* and only those that do not sort before this, which may be empty. */
    bool skips_closed_folders; /* Without this, a folder whose mode shuts its owner out is refused. */
    /* Returns HANDLER_OK to go on. WALK_DONE or any other status ends the walk. */
    int (*visit)(const LiveEntry *entry, void *context);
    void *context;
} LiveWalk;

/* Returns a HANDLER_* status. */
int live_walk(const LiveWalk *walk);
