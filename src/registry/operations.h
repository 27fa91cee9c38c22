/* An operation's life as the registry sees it, and the rules of cancelling. Every step can be repeated,
 * because a supervisor that got no answer cannot know whether its call arrived. */
#pragma once

#include "base/clock.h"
#include "registry/dossiers.h"

#define CANCEL_MEMORY_USEC (600 * USEC_PER_SEC)

/* -EEXIST, -ECANCELED, or a failure to save. */
int operation_register(Dossier *dossier, const Identity *identity);
/* -ECANCELED, or a failure to save. */
int operation_settle(Dossier *dossier);
/* -EALREADY if the dossier has ended with another record. */
int operation_finish(Dossier *dossier, const Json *record, bool clean, Json **ret_receipt);

/* The supervisor has gone. Removes the dossier. */
void operation_abandon(Dossier *dossier);
/* At the start: abandons the saved dossiers whose supervisors have gone, and watches the others. */
void operations_recover(Server *server);

int operation_cancel(Server *server, const char *id, const char **ret_state);
const char *operation_state(const Dossier *dossier);
Json *operation_inspect(const Server *server, const char *id);
