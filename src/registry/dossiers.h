/* A session is what the registry knows of one supervisor. It is named by a token that the supervisor chose,
 * and outlives both its connection and the registry's process. */
#pragma once

#include "registry/server.h"
#include "shared/protocol/dispatch.h"

#define NO_SLOT (-1)
#define NO_SUBNET 0

/* Stored, so the values stay. */
typedef enum Phase {
    PHASE_UNUSED,
    PHASE_STANDBY, /* not registered, whether or not it holds leases */
    PHASE_RUNNING,
    PHASE_SETTLED,
    PHASE_FINISHED, /* kept until the supervisor leaves, which may have to ask for its receipt again */
} Phase;

/* Stored. */
typedef struct SessionState {
    Phase phase;
    bool cancelled;
    int32_t slot;
    uint32_t subnet;
    uint64_t started_realtime_usec;

    pid_t pid;
    sd_id128_t boot_id;
    uint64_t seen_boottime_usec; /* a process that started later has only inherited the pid */
    char cgroup[CGROUP_MAX_BYTES + 1];

    char token[SD_ID128_STRING_MAX];
    char id[ID_MAX_BYTES + 1], org_id[ID_MAX_BYTES + 1], run_id[ID_MAX_BYTES + 1];
    char correlation_id[ID_MAX_BYTES + 1];
    char op[32], network[16];
    Hash signature_hash;
} SessionState;

typedef enum LeaseKind {
    LEASE_SLOT,
    LEASE_SUBNET,
    LEASE_KINDS,
} LeaseKind;

struct Session {
    Server *server;
    size_t cell;
    SessionState saved; /* changes only through session_save() */
    TAILQ_ENTRY(Session) link;

    Peer *peer;                  /* NULL from a restart until the supervisor is back */
    sd_event_source *exit_watch; /* for that time */
    uint64_t revoked_usec;       /* when it was asked to give way, or 0 */

    sd_bus_message *lease_call; /* while it is in server->waiting */
    LeaseKind wanted;
    uint64_t wait_deadline_usec;
    TAILQ_ENTRY(Session) waiting_link;
};

int sessions_load(Server *server, Error *err);
/* Leaves the saved state for the next registry. */
void sessions_done(Server *server);

/* NULL if there are too many. It is first saved when it changes. */
Session *session_new(Server *server, const char *token, pid_t pid, const char *cgroup);
/* Forgets it for good. */
void session_remove(Session *session);
/* Changes nothing if the new state cannot be saved. */
int session_save(Session *session, const SessionState *state);

Session *session_by_token(const Server *server, const char *token);
Session *session_in_flight(const Server *server, const char *id);

static inline bool session_is_in_flight(const Session *session) {
    return session->saved.phase == PHASE_RUNNING || session->saved.phase == PHASE_SETTLED;
}

/* Points into the session. */
Identity session_identity(const Session *session);
/* A pidfd of the supervisor, or -ESRCH if it has ended. */
int session_open_process(const Session *session);
/* Tells the supervisor, if it is connected. Otherwise it is told when it is back. */
void session_signal(const Session *session, const char *member);
