/* Reaching into a sandbox's network namespace, and running children, some as root of a new user namespace. */
#pragma once

#include "base/error.h"

/* A sandbox's network namespace, and sockets that were opened in it. Our user made the user namespace that
 * owns it, and so has every capability there. We can therefore configure the sandbox's side through these
 * sockets, and the sandbox cannot undo that. */
typedef struct Inside {
    int namespace_fd, route_fd, firewall_fd, tcp_fd;
} Inside;

#define INSIDE_CLOSED ((Inside){ -1, -1, -1, -1 })

int inside_open(pid_t pid, int pidfd, Inside *ret, Error *err);
void inside_done(Inside *inside);

/* Like fork(), but the child is root of a new user namespace, and also gets the namespaces named in flags.
 * cgroup_fd may be -1. A child that cannot map its ids exits. The parent reaps the child by the pidfd.
 *
 * The child dies with its parent. With CLONE_NEWPID it cannot see whether the parent died first, so it must
 * also watch a socket that the parent holds, as the proxy does. */
pid_t namespace_fork(uint64_t flags, int cgroup_fd, int *ret_pidfd);
/* Executes a program by descriptor, because a child may have lost the capability that let the supervisor
 * reach the file by its path. Returns only on failure. */
int child_execute(int program_fd, char *const *argv, char *const *environment);
/* Waits until another process of this host has sent something or hung up. The limit counts as a Patience
 * does. Returns -ETIMEDOUT once it is spent. */
int message_await(int fd, uint64_t limit_usec);
/* Kills and reaps a child, and closes its pidfd. Accepts -1. */
void child_end(int *pidfd);
