/* What systemd does for production, done by hand for the development backend. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "shared/host/settings.h"

/* Starts one of our programs as socket activation would, with socket_fd as descriptor 3 and in a session of
 * its own, so that Ctrl-C reaches only us. arguments ends with NULL and may be NULL. */
int development_spawn(const Settings *settings, const char *program, const char *const *arguments,
                      int socket_fd, pid_t *ret_pid, Error *err);

/* Makes sure that a registry serves the state directory. It stays while the returned descriptor is open. */
int development_hold_registry(const Settings *settings, Error *err);

/* Starts a supervisor on a connection. */
int development_spawn_supervisor(const Settings *settings, int connection_fd, pid_t *ret_pid, Error *err);
