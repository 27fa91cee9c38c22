/* Edits the operator's configuration files. Each function returns 1 if it wrote the file, and 0 if no change
 * was needed. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SYSTEM_UNIT_DIR "/etc/systemd/system"

/* Replaces a file atomically and durably, and creates its directory if need be. An existing file keeps its
 * owner and mode. If path is a link, the file that it leads to is replaced. */
int config_write(const char *path, const char *text, mode_t mode, Error *err);

/* Sets a variable in an environment file, or removes it if value is NULL. All other lines are kept. */
int config_set_variable(const char *path, const char *name, const char *value, mode_t mode, Error *err);

/* Generates a token for the worker, unless the file already has one. */
int config_ensure_token(const char *path, Error *err);

/* Pins bwrap by writing its hash in sha256sum's format. If the file pins another hash, this fails unless anew
 * is set. */
int config_pin_bwrap(const char *pin_path, const char *program, bool anew, Error *err);
