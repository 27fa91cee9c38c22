/* Opens the worker's listening socket when systemd does not pass one. */
#pragma once

#include "base/error.h"

#define LISTEN_DEFAULT "127.0.0.1:8080"

/* Returns a socket that listens on HOST:PORT. An IPv6 host goes in brackets. With port 0 the kernel picks a
 * free port. */
int listen_on(const char *address, Error *err);

/* Gives the URL at which a client on this host reaches the socket. */
int listener_url(int fd, char **ret, Error *err);
