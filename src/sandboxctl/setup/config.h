/* The operator's files. Functions that may change one return 1 if they did and 0 if there was no need. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SYSTEM_UNIT_DIR "/etc/systemd/system"

/* Replaces the file whole and durably, making its directory if need be. An existing file keeps its owner and
 * mode, and a link to it stays a link. */
int config_write(const char *path, const char *text, mode_t mode, Error *err);

/* Gives a variable of an environment file this value, or with NULL removes it. All other lines stay. */
int config_set_variable(const char *path, const char *name, const char *value, mode_t mode, Error *err);

/* Makes up a worker token, unless the file has one. */
int config_ensure_token(const char *path, Error *err);

/* Records the program's hash as sha256sum would. A pin that differs is replaced only if anew is set. */
int config_pin_bwrap(const char *pin_path, const char *program, bool anew, Error *err);
