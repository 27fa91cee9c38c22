/* sandboxctl run --session: runs a program as a step of a session. */
#pragma once

#include "sandboxctl/command.h"

/* Returns the exit status, as a command does. */
int run_step(const Invocation *inv, Error *err);
