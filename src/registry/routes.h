#pragma once

#include "registry/pool.h"

/* Adds what the host routes into the link-local range, in any table. Its own addresses are among that. */
int routes_collect(SubnetSet *taken);
