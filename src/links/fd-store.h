/* Keeps a copy of each link's two descriptors with systemd: the supervisor's connection, and the socket that
 * the rules belong to. After a crash or a restart the next process takes the links over, and the rules were
 * in force all the while. Without systemd these functions do nothing. */
#pragma once

#include "links/pair.h"

int fd_store_add(int connection_fd, const Pair *pair, Error *err);
void fd_store_remove(const Pair *pair);

/* The callback owns the connection and pair->rules_fd, even if it fails. */
typedef int (*StoredLinkHandler)(void *context, int connection_fd, const Pair *pair);

/* Hands each stored link to the callback. names are those of the descriptors that systemd passed us. */
int fd_store_recover(char *const *names, StoredLinkHandler handler, void *context);
