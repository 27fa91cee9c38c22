/* What the registry's answer to Inspect says of a session, for when the session cannot speak for itself. */
#pragma once

#include "shared/protocol/session-request.h"

/* Returns whether an answer to Inspect, a row of ListOperations or a record is of a session in this run. */
bool is_session_of_run(const Json *operation, const SessionAddress *address);

/* Makes a state that says no more than which session it is, and this word. */
Json *session_brief_state_new(const SessionAddress *address, const char *word);
/* Makes the answer of GET SESSION, whose state is "opening", "ending" or "ended". Returns NULL if the run has
 * no such session. */
Json *session_state_new(const SessionAddress *address, const Json *inspection);

/* Makes the refusal for any other request: session_ended, saying why, or session_not_found. */
Json *session_state_refusal_new(const SessionAddress *address, const char *step_id, const Json *inspection);
