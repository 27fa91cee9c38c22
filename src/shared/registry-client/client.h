/* A supervisor's dossier with the registry. Calls block, and go on across a restart of the registry. Handlers
 * run from the event loop, never during a call. An error that is not named below means that the registry is
 * unavailable.
 *
 * A dossier that ends with neither registry_finish() nor registry_release() is a lost supervisor: its slot
 * waits for the reclaim unit, and the registry writes the record of its operation. */
#pragma once

#include <netinet/in.h>
#include <systemd/sd-event.h>

#include "shared/host/settings.h"
#include "shared/protocol/dispatch.h"

typedef struct Registry Registry;

typedef struct RegistryHandlers {
    /* A cancel was accepted. At most once, and only between registering and settling. */
    void (*cancel)(void *context);
    /* An operation waits for a lease of this standby. Never after registering. */
    void (*revoke)(void *context);
    void *context;
} RegistryHandlers;

int registry_open(const Settings *settings, sd_event *event, RegistryHandlers handlers, Registry **ret,
                  Error *err);
/* NULL is fine. */
void registry_free(Registry *r);
DEFINE_AUTOPTR(Registry, registry, registry_free)

/* -EEXIST if the id is in flight, -ECANCELED if it was cancelled before it came. Leases are firm from here.
 */
int registry_register(Registry *r, const Identity *identity, Error *err);

/* -EBUSY if none is free. After registering, each may wait for a standby to give way, or for reclaim. */
int registry_lease_slot(Registry *r, unsigned *ret_slot, Error *err);
int registry_lease_subnet(Registry *r, struct in_addr *ret_network, Error *err);
/* Gives back both leases. A slot that is not clean waits for reclaim. */
int registry_release(Registry *r, bool clean, Error *err);

/* -ECANCELED if a cancel was accepted. Otherwise a later one is too late. */
int registry_settle(Registry *r, Error *err);

/* Releases, journals and signs; once in a dossier, registered or not. If it fails, the caller writes the
 * record with record_to_journal_unsigned(), and the registry will write none. */
int registry_finish(Registry *r, const Json *record, bool clean, Json **ret_receipt, Error *err);
