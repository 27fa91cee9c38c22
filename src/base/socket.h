/* Connects to and listens on AF_UNIX stream sockets, even where the path is too long for a sockaddr_un. */
#pragma once

#include <sys/types.h>

/* flags may hold SOCK_NONBLOCK. */
int unix_connect(const char *path, int flags);
/* Returns a non-blocking listener. A socket that already exists at path is replaced. */
int unix_listen(const char *path, mode_t mode);
