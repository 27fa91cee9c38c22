/* What no runtime may bring into a sandbox. */
#pragma once

#include "shared/host/settings.h"

/* NULL if a host path, free of links, may be mounted; else why not. settings may be NULL. No system calls. */
const char *mount_fault(const char *path, const Settings *settings);

/* The name of something such as .ssh or .git at the top of a folder, or NULL. */
const char *folder_secret(const char *folder);

/* Whether every sandbox has something of its own at this path. */
bool path_is_taken(const char *path);
