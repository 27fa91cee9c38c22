/* Saves a session's workspace while the session lives. */
#pragma once

#include "supervisor/session/session.h"

/* Saves, and returns the signed result. The steps are frozen meanwhile. */
Json *session_save(Session *session);
/* Saves, and begins to end the session before any step can run again. It then returns NULL. If the save
 * fails, the session stays open, and this returns the save's signed result. */
Json *session_save_and_close(Session *session);
/* Makes the last save, once the steps are gone. The logs are saved however the session ends. */
void session_save_at_end(Session *session);
