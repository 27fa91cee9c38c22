/* What an ELF program needs in order to start. It is read and never run, which ldd does not promise. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

typedef struct Libraries {
    char *loader; /* NULL for a static program */
    Strv paths;   /* where the loader will find each, also those that other libraries need */
} Libraries;

/* -ENOEXEC for a file that is no program for this machine, -ENOENT if a library is not installed. */
int libraries_find(const char *program, Libraries *ret, Error *err);
void libraries_done(Libraries *libraries);
