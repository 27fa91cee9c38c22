/* Decides what each request on a session's socket does, and when it is answered. */
#pragma once

#include "supervisor/session/step.h"

/* Adds what a visit waits for beside its own connection. */
void requests_watch(const Session *session, Visit *visit, Turn *turn);
/* Serves a request that has just come, or answers one whose wait is over. */
void requests_advance(Session *session, Visit *visit);

/* Makes the visit wait for a step that runs: for its start if it is a background step, or else for its
 * result.
 */
void requests_join(Visit *visit, Step *step);
/* Answers every visit that waits for this step. */
void requests_note_result(Step *step, const Json *result);
