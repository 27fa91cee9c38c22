/* An operation's life as the registry sees it, and the rules of cancelling. Every step can be repeated,
 * because a supervisor that got no answer cannot know whether its call arrived. */
#pragma once

#include "base/clock.h"
#include "registry/dossiers.h"

#define CANCEL_MEMORY_USEC (600 * USEC_PER_SEC)

/* -EEXIST, -ECANCELED, or a failure to save. */
int operation_register(Session *session, const Identity *identity);
/* -ECANCELED, or a failure to save. */
int operation_settle(Session *session);
/* -EALREADY if the session has ended with another record. */
int operation_finish(Session *session, const Json *record, bool clean, Json **ret_receipt);

/* The supervisor has gone. Removes the session. */
void operation_abandon(Session *session);
/* At the start: abandons the saved sessions whose supervisors have gone, and watches the others. */
void operations_recover(Server *server);

int operation_cancel(Server *server, const char *id, const char **ret_state);
const char *operation_state(const Session *session);
Json *operation_inspect(const Server *server, const char *id);
