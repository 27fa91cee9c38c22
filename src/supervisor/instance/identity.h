/* The part of a backend that decides who the supervisor runs as. sandbox/backend.h has the rest. */
#pragma once

#include "shared/host/settings.h"

/* The value of sandboxBackend in this supervisor's results. */
extern const char backend_name[];

/* Takes on, or checks, the identity that everything else runs under. It is called before any other work. */
int backend_enter(const Settings *settings, Error *err);
