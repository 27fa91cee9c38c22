/* A supervisor serves one request, and reading every runtime would be most of its planning. So the first to
 * load a policy leaves its hash and an index of its entry points in the cache. While no file changes, the
 * next read only the manifest and the runtimes that their request names. */
#pragma once

#include "shared/policy/policy.h"

/* Admits and plans this shape just as the whole policy would, which it may be. */
int policy_load_excerpt(const Settings *settings, int cache_fd, const Hash *build_id, const Shape *shape,
                        Policy **ret, Error *err);
