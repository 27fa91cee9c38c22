/* Remembers where sessions' sockets are, so that a step need not ask the registry. It is only a head start:
 * an entry may be out of date or missing, and the registry is then asked again. */
#pragma once

#include "shared/host/slots.h"
#include "shared/protocol/session-request.h"

typedef struct KnownSocket {
    char *org_id, *run_id, *session_id;
    char *path; /* NULL in an entry that is free */
    uint64_t used_usec;
} KnownSocket;

/* It has room for every session that can be open, and the entry that was used longest ago gives way. */
typedef struct SessionSockets {
    KnownSocket known[SLOTS_MAX];
} SessionSockets;

/* Returns NULL unless all three parts of the address match. The path lasts until the next change. */
const char *session_sockets_find(SessionSockets *sockets, const SessionAddress *address);
void session_sockets_add(SessionSockets *sockets, const SessionAddress *address, const char *path);
void session_sockets_forget(SessionSockets *sockets, const SessionAddress *address);
void session_sockets_done(SessionSockets *sockets);
