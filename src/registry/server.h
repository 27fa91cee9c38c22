/* The registry's state. Each part has a file that works on it: dossiers, leases, operations, peers. */
#pragma once

#include <sys/queue.h>

#include "registry/history.h"
#include "registry/pool.h"
#include "shared/evidence/key.h"
#include "shared/host/settings.h"
#include "shared/host/slots.h"
#include "shared/registry-client/connect.h"

/* Twice the connections that the supervisor socket allows. */
#define DOSSIERS_MAX 2048
#define PEERS_MAX 4096
#define CGROUP_MAX_BYTES 255

typedef struct Dossier Dossier;
typedef struct Peer Peer;

/* Stored. All zeros is a slot that nobody has yet seen to be empty. */
typedef struct SlotState {
    bool empty;
    char cgroup[CGROUP_MAX_BYTES + 1]; /* whose processes may still be writing there */
} SlotState;

typedef struct Slot {
    SlotState saved;
    Dossier *holder;
    uint64_t orphaned_usec;
} Slot;

/* Stored. */
typedef struct Totals {
    uint64_t started;
    uint64_t ok, denied, timed_out, cancelled, failed;
    uint64_t supervisors_lost, standbys_revoked;
    uint64_t cancels_accepted, cancels_remembered, cancels_evicted;
} Totals;

typedef struct Server {
    const Settings *settings;
    bool standalone;
    sd_event *event;
    int runtime_fd, state_fd;
    sd_id128_t boot_id;
    SigningKey key;

    Cells dossier_file;
    bool dossier_cell_used[DOSSIERS_MAX];
    TAILQ_HEAD(, Dossier) dossiers;

    Cells slot_file;
    Slot slots[SLOTS_MAX];
    uint64_t reclaim_woken_usec;
    Pool pool;
    TAILQ_HEAD(, Dossier) waiting; /* for a lease, in order of arrival */
    sd_event_source *waiting_timer;

    Recent cancels;
    History history;
    Cells totals_file;
    Totals totals;

    uid_t service_uid;
    sd_event_source *listener;
    LIST_HEAD(, Peer) peers;
    size_t peer_count;

    sd_bus *system_bus;
    sd_event_source *system_bus_timer;
} Server;

/* Loads the key and the saved state. It serves nobody until peers_listen() and system_bus_start(). */
int server_new(const Settings *settings, bool standalone, sd_event *event, Server **ret, Error *err);
void server_free(Server *server);
DEFINE_AUTOPTR(Server, server, server_free)

/* Adds one to a member of server->totals. */
void server_count(Server *server, uint64_t *total);
/* Runs the handler once, after the delay, in place of any earlier setting. */
void timer_arm(sd_event_source *timer, uint64_t delay_usec);
