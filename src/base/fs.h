/* Files and directories, reached through descriptors. dir_fd may be AT_FDCWD, except where a comment asks for
 * an open directory. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/hash.h"
#include "base/strv.h"

/* Opens a relative path without leaving dir_fd and without following any link. */
int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);
int dir_open_at(int dir_fd, const char *path);
/* Creates the missing directories of a path, and opens the last. It follows links, so never use it in a tree
 * that a sandbox has written to. */
int dir_make_at(int dir_fd, const char *path, mode_t mode);
/* Lists the names in an open directory, sorted, without "." and "..". */
int dir_list(int dir_fd, Strv *ret_names);

/* Appends a file's content to out. Returns -ENOBUFS if that would exceed out's limit. */
int file_read_at(int dir_fd, const char *path, Buf *out);
/* Reads a short value, such as a kernel attribute, and drops its final newline. */
int file_read_value_at(int dir_fd, const char *path, char **ret);
/* Writes a value to an existing file in a single write(), as kernel attributes require. */
PRINTF(3, 4) int file_write_value_at(int dir_fd, const char *path, const char *format, ...);

typedef enum Durability {
    FILE_VOLATILE,
    FILE_DURABLE,
} Durability;
/* Atomically replaces a file in an open directory. With FILE_DURABLE, the new file is on disk on return. */
int file_replace_at(int dir_fd, const char *name, const void *data, size_t length, mode_t mode,
                    Durability durability);

/* Copies the first length bytes, sharing blocks where the filesystem can. Returns -EIO if the source is
 * shorter. */
int file_copy(int from_fd, int to_fd, uint64_t length);

/* If path is dir or lies below it, returns the rest without a leading slash; else NULL. */
const char *path_below(const char *path, const char *dir);
const char *path_basename(const char *path);
/* Returns a new string, which is "." for a path with no slash. */
char *path_dirname(const char *path);
