/* A dossier is what the registry knows of one supervisor. It is named by a token that the supervisor chose,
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
typedef struct DossierState {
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
} DossierState;

typedef enum LeaseKind {
    LEASE_SLOT,
    LEASE_SUBNET,
    LEASE_KINDS,
} LeaseKind;

struct Dossier {
    Server *server;
    size_t cell;
    DossierState saved; /* changes only through dossier_save() */
    TAILQ_ENTRY(Dossier) link;

    Peer *peer;                  /* NULL from a restart until the supervisor is back */
    sd_event_source *exit_watch; /* for that time */
    uint64_t revoked_usec;       /* when it was asked to give way, or 0 */

    sd_bus_message *lease_call; /* while it is in server->waiting */
    LeaseKind wanted;
    uint64_t wait_deadline_usec;
    TAILQ_ENTRY(Dossier) waiting_link;
};

int dossiers_load(Server *server, Error *err);
/* Leaves the saved state for the next registry. */
void dossiers_done(Server *server);

/* NULL if there are too many. It is first saved when it changes. */
Dossier *dossier_new(Server *server, const char *token, pid_t pid, const char *cgroup);
/* Forgets it for good. */
void dossier_remove(Dossier *dossier);
/* Changes nothing if the new state cannot be saved. */
int dossier_save(Dossier *dossier, const DossierState *state);

Dossier *dossier_by_token(const Server *server, const char *token);
Dossier *dossier_in_flight(const Server *server, const char *id);

static inline bool dossier_is_in_flight(const Dossier *dossier) {
    return dossier->saved.phase == PHASE_RUNNING || dossier->saved.phase == PHASE_SETTLED;
}

/* Points into the dossier. */
Identity dossier_identity(const Dossier *dossier);
/* A pidfd of the supervisor, or -ESRCH if it has ended. */
int dossier_open_process(const Dossier *dossier);
/* Tells the supervisor, if it is connected. Otherwise it is told when it is back. */
void dossier_signal(const Dossier *dossier, const char *member);
