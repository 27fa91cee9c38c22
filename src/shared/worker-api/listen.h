/* A listening socket, for where systemd does not pass one. */
#pragma once

#include "base/error.h"

#define LISTEN_DEFAULT "127.0.0.1:8080"

/* address is HOST:PORT, with an IPv6 host in brackets. With port 0 the kernel picks one. */
int listen_on(const char *address, Error *err);

/* The URL at which a client on this host reaches the socket. */
int listener_url(int fd, char **ret, Error *err);
