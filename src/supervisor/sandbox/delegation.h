/* The cgroup that systemd delegated to this supervisor. We touch nothing outside it.
 *
 *   <delegated>/supervisor     this process, because a cgroup that has controllers enabled for its
 *                              children cannot itself hold a process
 *   <delegated>/<name>-<pid>   one sandbox, its proxy, or a session's process 1 */
#pragma once

#include "base/error.h"

#define CONTROLLER_COUNT 4

typedef enum Controller {
    CONTROLLER_PIDS = 1 << 0,
    CONTROLLER_MEMORY = 1 << 1,
    CONTROLLER_CPU = 1 << 2,
    CONTROLLER_IO = 1 << 3,
    CONTROLLERS_ALL = (1 << CONTROLLER_COUNT) - 1,
} Controller;

/* The names are in the order of their bits. */
extern const char *const controller_names[CONTROLLER_COUNT];

/* Moves us into our leaf, enables every controller that was delegated, and returns the delegated cgroup. It
 * refuses by name if a required controller is missing, and returns -ENOTSUP if no cgroup was delegated. */
int delegation_open(unsigned required, unsigned *ret_controllers, Error *err);
