/* The registry on the system bus. Operations do not depend on it: if the broker is away, we keep trying. */
#pragma once

#include "registry/server.h"

int system_bus_start(Server *server, Error *err);

/* Emits a signal whose arguments are the strings given. */
__attribute__((sentinel)) void system_bus_signal(Server *server, const char *member, ...);
