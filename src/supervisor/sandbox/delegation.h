/* The cgroup v2 that was delegated to us. Nothing outside it is touched.
 *
 *   <delegated>/supervisor   us, since a cgroup with controllers for its children can hold no process
 *   <delegated>/<name>-<pid> one sandbox, or its proxy */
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

/* In the order of their bits. */
extern const char *const controller_names[CONTROLLER_COUNT];

/* Moving a process waits for an RCU grace period, which is longer than planning takes. This starts our move
 * to the leaf in a thread, so signals must be blocked by now. Whatever it fails at, delegation_open() does
 * again. */
void delegation_begin(void);

/* Returns the delegated cgroup, with us in the leaf, no second thread, and each controller that it has
 * enabled. Refuses, naming it, if a required one is missing. -ENOTSUP if none was delegated. */
int delegation_open(unsigned required, unsigned *ret_controllers, Error *err);
