/* The rules for an artifact's path, which is relative to its run, and for its mode. */
#pragma once

#include "base/macro.h"

#define ARTIFACT_PATH_MAX_BYTES 1024
/* An artifact names the operation that last saved it by this many hex digits from the start of its
 * requestHash. */
#define SAVED_BY_DIGITS 16
/* The part of a run that holds logs. Callers can read there, and never write. */
#define RESERVED_FOLDER ".sandbox"
/* The bits of a mode that the store keeps: all but set-user-id and set-group-id. */
#define MODE_KEPT_BITS 01777

/* Returns NULL if the path can name an artifact as it stands. Otherwise returns what is wrong with it, as the
 * end of a sentence that begins with the path. */
const char *artifact_path_fault(const char *path);
/* Returns a copy of a caller's path without its "." parts and its final slash. An empty result means the
 * whole run. */
char *artifact_path_tidy(const char *path);
bool artifact_path_is_reserved(const char *path);
