/* Serves the public interface on the system bus. Operations do not depend on that bus. While its broker is
 * away, the registry keeps trying to connect. */
#pragma once

#include "registry/server.h"

int system_bus_start(Server *server, Error *err);

/* Emits a signal whose arguments are the given strings. The list ends with NULL. */
__attribute__((sentinel)) void system_bus_signal(Server *server, const char *member, ...);
