/* Libraries that few runs of a program need, and that the others should not wait for. */
#pragma once

#include "base/error.h"

typedef struct OnDemandFunction {
    const char *name;
    void *pointer; /* where its address goes */
} OnDemandFunction;

/* The list ends with a row without a name. Loading again is harmless. */
int on_demand_load(const char *soname, const OnDemandFunction *functions, Error *err);
