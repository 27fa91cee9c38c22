/* Closing a socket that has unread data resets it, and a client that is still sending then sees a broken pipe
 * in place of our refusal. So the kernel is left to discard what comes, for a short while. */
#pragma once

/* Takes a copy of the descriptor. */
void linger_on(int fd);
void linger_end_all(void);
