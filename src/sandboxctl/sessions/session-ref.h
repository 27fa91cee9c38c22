/* A session, and the command line that says how to reach it. */
#pragma once

#include "sandboxctl/compose.h"
#include "shared/protocol/session-request.h"

typedef struct SessionRef {
    const Invocation *inv;
    SessionPlace place;
    int registry_fd; /* keeps the development backend's registry running */
} SessionRef;

#define SESSION_REF_CLOSED ((SessionRef){ .registry_fd = -1 })

/* Finds the session by its id. --org and --run must match it, if they are given. A session that is not open
 * is no failure here: each request to it then gets a refusal that says why. */
int session_ref_open(SessionRef *s, const Invocation *inv, const char *id, Error *err);
void session_ref_done(SessionRef *s);

/* Sends a step or a control, and gives whatever reply comes. call may be NULL. */
int session_ref_call(const SessionRef *s, const Json *request, const Call *call, Json **ret_reply,
                     Error *err);
/* Does the same, but a refusal or a result that is not ok is a failure. ret_reply may be NULL. */
int session_ref_ask(const SessionRef *s, const Json *request, Json **ret_reply, Error *err);
int session_ref_signal(const SessionRef *s, const char *step_id, const char *signal_name, Error *err);
