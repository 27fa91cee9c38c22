/* Provides project quotas where the disk has none, by making an XFS filesystem in a file beside the state
 * directory and mounting it on that directory. */
#pragma once

#include "base/error.h"

#define IMAGE_SUFFIX ".img"
#define IMAGE_MIN_BYTES (2 * GIB)

/* Reserves and formats a new file. A file that exists is never touched. */
int image_create(const char *path, uint64_t bytes, Error *err);
/* Writes and enables a mount unit, and starts it. */
int image_mount(const char *path, const char *where, Error *err);

/* Returns the name that systemd requires for the mount unit of a path. The path must be canonical. */
char *mount_unit_name(const char *where);
