/* The host paths that no runtime may bring into a sandbox. */
#pragma once

#include "shared/host/settings.h"

/* Returns why a host path may not be mounted, or NULL if it may. Only the text of the path is examined, so
 * the caller must resolve links. settings may be NULL. */
const char *mount_fault(const char *path, const Settings *settings);

/* If the folder directly holds something that tends to contain secrets, such as .ssh or .git, returns its
 * name; else NULL. */
const char *folder_secret(const char *folder);

/* Whether the path is, holds or lies below something that every sandbox has of its own, such as
 * /workspace. */
bool path_is_taken(const char *path);
