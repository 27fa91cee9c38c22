/* AF_UNIX stream sockets by path, at any path length. */
#pragma once

#include <sys/types.h>

/* flags may hold SOCK_NONBLOCK. */
int unix_connect(const char *path, int flags);
/* Replaces a socket that is already there. The listener does not block. */
int unix_listen(const char *path, mode_t mode);
