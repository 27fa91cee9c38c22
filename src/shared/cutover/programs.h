/* The programs that an attestation binds. They are found by listing the installation, so a new program is
 * covered without being named here. */
#pragma once

#include "base/json.h"
#include "shared/host/settings.h"

#define PROGRAMS_MAX 256

/* Returns an object from names to hashes, with null for whatever cannot be read. It has:
 *
 *   bin/..., hostsmoke/...   every file in the running program's folder, and in hostsmoke/ beside it
 *   bwrap                    bubblewrap
 *   in-use/NAME              the file that a setting puts in the place of bin/NAME, if there is one
 *
 * While nothing changes, this costs one stat() for each file and one read of the cache. */
Json *programs_hash(const Settings *settings, int cache_fd);
