/* Lets a client read a refusal that was sent before its request's body had arrived.
 *
 * Closing a socket that has unread data resets the connection, and a client that is still sending then sees a
 * broken pipe in place of the refusal. So the socket is kept open for a short while, and whatever arrives on
 * it is discarded. */
#pragma once

/* Keeps a duplicate of the descriptor, so the caller still closes its own. */
void linger_on(int fd);
void linger_end_all(void);
