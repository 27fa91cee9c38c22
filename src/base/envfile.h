/* NAME=value files, as systemd's EnvironmentFile= reads them and as people save them. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Appends "NAME=value" for each assignment. Takes a byte order mark, CRLF, comments, blank lines, "export",
 * spaces around "=", and quotes around a value. Anything else is refused with its line number, and never
 * with its text, which may be a secret. */
int envfile_parse(const char *data, size_t length, Strv *assignments, Error *err);
int envfile_read(const char *path, Strv *assignments, Error *err);

/* The last value given to name, or NULL. */
const char *envfile_get(const Strv *assignments, const char *name);
