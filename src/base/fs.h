/* Files and directories, reached through descriptors. dir_fd may be AT_FDCWD unless it says otherwise. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/hash.h"
#include "base/strv.h"

/* Opens a relative path without leaving dir_fd and without following any link. */
int open_beneath(int dir_fd, const char *path, int flags, mode_t mode);
int dir_open_at(int dir_fd, const char *path);
/* Creates whatever is missing of the path, and opens it. For our own paths only: it follows links. */
int dir_make_at(int dir_fd, const char *path, mode_t mode);
/* The names in an open directory, sorted, without "." and "..". */
int dir_list(int dir_fd, Strv *ret_names);

/* Appends a regular file to out. -ENOBUFS past out's limit. */
int file_read_at(int dir_fd, const char *path, Buf *out);
/* A short value such as a kernel attribute, without its final newline. */
int file_read_value_at(int dir_fd, const char *path, char **ret);
/* One write() to a file that exists, as kernel attributes want. */
PRINTF(3, 4) int file_write_value_at(int dir_fd, const char *path, const char *format, ...);

typedef enum Durability {
    FILE_VOLATILE,
    FILE_DURABLE,
} Durability;
/* Replaces a file in an open directory, so that readers see the old or the new one, whole. */
int file_replace_at(int dir_fd, const char *name, const void *data, size_t length, mode_t mode,
                    Durability durability);

/* Copies the first length bytes, sharing blocks where the filesystem can. -EIO if the source is shorter. */
int file_copy(int from_fd, int to_fd, uint64_t length);

/* If path is dir or lies below it, returns the rest without a leading slash; else NULL. */
const char *path_below(const char *path, const char *dir);
const char *path_basename(const char *path);
/* "." for a bare name. */
char *path_dirname(const char *path);
