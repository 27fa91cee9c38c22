/* Reads files of NAME=value lines, such as those that systemd's EnvironmentFile= names. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Appends "NAME=value" for each assignment. Accepts a byte order mark, CRLF, comments, blank lines, "export",
 * spaces around "=", and quotes around a value. Any other line is refused. The message gives the line's
 * number but never its text, which may be a secret. */
int envfile_parse(const char *data, size_t length, Strv *assignments, Error *err);
int envfile_read(const char *path, Strv *assignments, Error *err);

/* Returns the last value assigned to name, or NULL. */
const char *envfile_get(const Strv *assignments, const char *name);
