/* Starts the development backend's programs, in the way that systemd starts the production ones. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "shared/host/settings.h"

/* Starts one of this project's programs as socket activation would, with socket_fd as descriptor 3. The child
 * is detached from the terminal, so Ctrl-C reaches only sandboxctl. arguments ends with NULL, and may itself
 * be NULL. */
int development_spawn(const Settings *settings, const char *program, const char *const *arguments,
                      int socket_fd, pid_t *ret_pid, Error *err);

/* Connects to the state directory's registry, and starts one first if none is running. The registry keeps
 * running while the returned descriptor is open. */
int development_hold_registry(const Settings *settings, Error *err);

/* Starts a supervisor on a connection, with log_fd as its standard error. */
int development_spawn_supervisor(const Settings *settings, int connection_fd, int log_fd, pid_t *ret_pid,
                                 Error *err);
