/* Only the transfer of a folder needs libarchive, so it is loaded on first use. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

#define LIBARCHIVE_FUNCTIONS(X)      \
    X(entry_clear)                   \
    X(entry_copy_pathname)           \
    X(entry_copy_symlink)            \
    X(entry_free)                    \
    X(entry_hardlink)                \
    X(entry_mode)                    \
    X(entry_mtime)                   \
    X(entry_mtime_nsec)              \
    X(entry_new)                     \
    X(entry_pathname)                \
    X(entry_set_mode)                \
    X(entry_set_mtime)               \
    X(entry_set_size)                \
    X(entry_size)                    \
    X(entry_symlink)                 \
    X(error_string)                  \
    X(read_data_block)               \
    X(read_free)                     \
    X(read_new)                      \
    X(read_next_header)              \
    X(read_open_fd)                  \
    X(read_support_format_tar)       \
    X(write_close)                   \
    X(write_data)                    \
    X(write_free)                    \
    X(write_header)                  \
    X(write_new)                     \
    X(write_open)                    \
    X(write_set_bytes_in_last_block) \
    X(write_set_bytes_per_block)     \
    X(write_set_format_pax)          \
    X(write_set_options)

typedef struct Libarchive {
#define X(name) __typeof__(archive_##name) *name;
    LIBARCHIVE_FUNCTIONS(X)
#undef X
} Libarchive;

/* These can be called once libarchive_load() has succeeded. */
extern Libarchive libarchive;

/* An archive is read and written in pieces of this size. */
#define ARCHIVE_PIECE_BYTES (256 * KIB)

int libarchive_load(Error *err);
/* Describes the last failure. It never returns NULL. */
const char *libarchive_message(struct archive *archive);
