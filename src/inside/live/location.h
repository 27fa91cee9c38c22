/* Finds a caller's path in a workspace that other steps may be changing. Paths are relative to the current
 * directory, and no link is followed. capability-shell and tree-archiver both use this, so it needs only
 * libc.
 *
 * A function that returns a status returns HANDLER_OK, or says on standard error what went wrong. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/macro.h"
#include "shared/sandbox-wire/file-steps.h"
#include "shared/sandbox-wire/wire.h"

/* Both return a status. The second chooses it by errno. */
PRINTF(2, 3) int refuse_with(int status, const char *format, ...);
int complain_of(const char *action, const char *path);
int refuse_link(const char *path);
int refuse_missing(const char *path);

/* Returns -1 and sets errno on failure. It never blocks on a FIFO. */
int open_live(int dir_fd, const char *path, int flags);
/* Stops at end-of-file or after limit bytes. Returns how many it copied, or -1. */
int64_t copy_bytes(int from_fd, int to_fd, uint64_t limit);

typedef struct Location {
    const char *path;
    int fd;           /* the deepest folder that exists on the way to the path */
    const char *rest; /* the path from there */
    bool is_blocked;  /* What should be the next folder is a file. */
    unsigned made;    /* how many folders location_make() has created */
    struct stat st;   /* what is at the path; its mode is 0 if there is nothing */
} Location;

#define LOCATION_CLOSED ((Location){ .fd = -1 })

/* Returns a status. It refuses a path that leads through a link, and not one that is missing. The location
 * borrows the path. */
int location_find(const char *path, Location *at);
/* Returns a status. It refuses a location that has a file where it needs a folder. */
int location_check_unblocked(const Location *at);
/* Returns a status. It creates the missing folders, so that `rest` becomes a name. */
int location_make(Location *at);
/* Removes the folders that location_make() has created, if they are still empty. */
void location_unmake(const Location *at);
void location_done(Location *at);

typedef struct DraftName {
    char text[sizeof DRAFT_PREFIX + 12];
} DraftName;

DraftName own_draft_name(void);
