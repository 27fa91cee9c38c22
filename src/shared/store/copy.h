/* Copies files between a workspace and the store, in either direction. */
#pragma once

#include "shared/store/entries.h"

/* Keeps open the folder of the entry that was last worked on, because the next is usually in the same one. It
 * follows no link. */
typedef struct OpenFolder {
    int top_fd; /* is not ours to close */
    char *folder;
    int fd;
} OpenFolder;

#define OPEN_FOLDER_BELOW(dir_fd) ((OpenFolder){ dir_fd, NULL, -1 })

/* Returns the descriptor of the folder that holds the path. The caller must not close it. */
int open_folder_of(OpenFolder *current, const char *path);
void open_folder_done(OpenFolder *current);

/* Opens a file that a dead or frozen sandbox has written, whatever its mode is. Reading it moves no time. */
int open_written(int dir_fd, const char *name);
/* Notes in the entry which version of such a file is open, and whether a process may still write to it. */
void stamp_written(Entry *entry, int fd);
/* Makes a new file in dir_fd with the entry's name, content and time, and these permissions. It fills in the
 * entry's hash if that is empty, and returns the new file's descriptor. */
int copy_file(Entry *entry, int from_fd, int dir_fd, mode_t permissions);
