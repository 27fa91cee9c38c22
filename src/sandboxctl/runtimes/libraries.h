/* Finds the loader and the libraries that an ELF program needs. Unlike ldd, this never runs any of the
 * program. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

typedef struct Libraries {
    char *loader; /* NULL for a static program */
    Strv paths;   /* where the loader will find each library, including those that other libraries need */
} Libraries;

/* Returns -ENOEXEC if the file is not a program for this machine, and -ENOENT if a library is missing. */
int libraries_find(const char *program, Libraries *ret, Error *err);
void libraries_done(Libraries *libraries);
