/* Helpers for pipes, pidfds and other descriptors. Every descriptor is opened close-on-exec. */
#pragma once

#include <fcntl.h>

#include "base/macro.h"

typedef struct Pipe {
    int read, write;
} Pipe;

#define PIPE_CLOSED ((Pipe){ -1, -1 })

int pipe_open(Pipe *ret);
void pipe_done(Pipe *p);

int fd_set_nonblocking(int fd);
/* Returns the poll() events that came, or -ETIMEDOUT. The deadline is on the monotonic clock. */
int fd_wait(int fd, short events, uint64_t deadline_usec);
int fd_write_all(int fd, const void *data, size_t length);
/* Returns a sealed memfd that holds the data and is positioned at its start. */
int fd_from_data(const char *name, const void *data, size_t length);

/* For a child about to exec: makes fds[i] descriptor i, inheritable, and marks all others close-on-exec.
 * Where fds[i] is negative, descriptor i is not inherited. Overwrites the array. */
int fd_arrange(int *fds, size_t count);

/* Returns a pidfd. Unlike a pid, it can never come to mean another process. */
int process_open(pid_t pid);
int process_signal(int pidfd, int signal_number);
