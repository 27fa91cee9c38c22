/* Loads a shared library on first use. A large library that is linked slows the start of every command, also
 * of those that never call it (docs/performance.md). */
#pragma once

#include "base/error.h"

typedef struct LoadedFunction {
    const char *name;
    void *pointer; /* where its address goes */
} LoadedFunction;

int loader_load(const char *soname, const LoadedFunction *functions, size_t count, Error *err);
