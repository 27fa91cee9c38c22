/* Each session listens on a socket in a private folder beside the supervisor socket. Its name is 32 hex
 * digits: four for its slot, and the rest random. So whoever next has the slot can remove a lost session's
 * socket. */
#pragma once

#define SESSIONS_DIR "sessions"

/* Returns a listener, and the socket's path as a new string. The caller must hold the slot. */
int session_socket_listen(const char *runtime_dir, unsigned slot, char **ret_path);
/* Removes the sockets of the sessions that have had this slot. One that stays does no harm, so this cannot
 * fail. */
void session_socket_clear(const char *runtime_dir, unsigned slot);
