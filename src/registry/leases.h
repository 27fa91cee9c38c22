/* Slots and /30s. A lease is saved as part of its dossier, so the two cannot disagree. */
#pragma once

#include "registry/dossiers.h"

/* After dossiers_load(). */
int leases_load(Server *server, Error *err);

/* Answers the call, at once or when a standby or the reclaim unit has made room. */
void lease_request(Dossier *dossier, LeaseKind kind, sd_bus_message *call);
/* Answers "busy" to the dossier's waiting call, if it has one. */
void lease_stop_waiting(Dossier *dossier);
bool dossier_holds(const Dossier *dossier, LeaseKind kind);

/* Gives back both, and saves the dossier with the given state, less its leases. */
int leases_release(Dossier *dossier, DossierState state, bool clean);

bool slot_is_free(const Server *server, unsigned slot);
bool slot_is_orphaned(const Server *server, unsigned slot);
/* An orphaned slot has been seen empty. */
int slot_reclaimed(Server *server, unsigned slot);
