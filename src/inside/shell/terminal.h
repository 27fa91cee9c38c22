/* Gives a step a terminal from the sandbox's own /dev/pts. */
#pragma once

#include <stdint.h>

/* The caller must lead a session. Sends the terminal's master over the socket, and returns the other end,
 * which has become the caller's controlling terminal. Returns -1 and sets errno on failure. */
int terminal_open(uint16_t columns, uint16_t rows, int socket_fd);
