#pragma once

#include "base/error.h"

/* Leaves the process with /etc/hosts as its only file, no capability, its own resource limits, and the system
 * calls that relaying needs. It must be the first process of a user and a pid namespace. */
int proxy_confine(Error *err);
