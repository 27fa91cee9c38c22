/* Slots and /30s. A lease is saved as part of its session, so the two cannot disagree. */
#pragma once

#include "registry/dossiers.h"

/* After sessions_load(). */
int leases_load(Server *server, Error *err);

/* Answers the call, at once or when a standby or the reclaim unit has made room. */
void lease_request(Session *session, LeaseKind kind, sd_bus_message *call);
/* Answers "busy" to the session's waiting call, if it has one. */
void lease_stop_waiting(Session *session);
bool session_holds(const Session *session, LeaseKind kind);

/* Gives back both, and saves the session with the given state, less its leases. */
int leases_release(Session *session, SessionState state, bool clean);

bool slot_is_free(const Server *server, unsigned slot);
bool slot_is_orphaned(const Server *server, unsigned slot);
/* An orphaned slot has been seen empty. */
int slot_reclaimed(Server *server, unsigned slot);
