/* For a disk with no project quotas: an XFS filesystem in a file beside the state directory, mounted on it.
 */
#pragma once

#include "base/error.h"

#define IMAGE_SUFFIX ".img"
#define IMAGE_MIN_BYTES (2 * GIB)

/* Reserves and formats a new file. A file that exists is never touched. */
int image_create(const char *path, uint64_t bytes, Error *err);
/* Writes and enables a mount unit, and starts it. */
int image_mount(const char *path, const char *where, Error *err);

/* The name that systemd requires of the unit that mounts a canonical path. */
char *mount_unit_name(const char *where);
