/* Loads only the part of the policy that one request needs, which takes a tenth off a cold connection
 * (docs/performance.md). The first supervisor to load a policy caches its hash and an index of its entry
 * points. Until a file changes, later ones read only the manifest and the runtimes that their request
 * names. */
#pragma once

#include "shared/policy/policy.h"

/* Loads the runtimes that this shape needs, or else the whole policy. Either gives the same grant and
 * plan. */
int policy_load_excerpt(const Settings *settings, int cache_fd, const Hash *build_id, const Shape *shape,
                        Policy **ret, Error *err);
