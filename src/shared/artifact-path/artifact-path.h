/* The path of a file in a run. */
#pragma once

#include "base/macro.h"

#define ARTIFACT_PATH_MAX_BYTES 1024
/* The part of a run that holds logs. Callers can read there, and never write. */
#define RESERVED_FOLDER ".sandbox"

/* NULL if a path can name an artifact as it stands, else what is wrong with it. */
const char *artifact_path_fault(const char *path);
/* A caller's path without its "." parts and final slash. What is left may be "", the whole run. */
char *artifact_path_tidy(const char *path);
bool artifact_path_is_reserved(const char *path);
