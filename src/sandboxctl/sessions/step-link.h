/* Sends controls to a step from a thread of their own, while the main thread waits for the step's result. */
#pragma once

#include "sandboxctl/sessions/session-ref.h"

typedef struct StepLink {
    const SessionRef *session;
    const char *step_id;
    /* It becomes readable when the main thread has stopped waiting. With -1, the step has started already and
     * nobody waits for it. */
    int finished_fd;
} StepLink;

/* Sends a control, and gives the reason for which it was refused, or REASON_NONE; err then has the message.
 * The control may overtake the step on its way, so it is repeated for as long as the step is awaited but
 * unknown. */
int step_link_send(const StepLink *link, const Json *control, Reason *ret_reason, Error *err);

/* Passes standard input on to the step, until that ends or the step does. With closes, the step's input is
 * then closed. After a failure it stays open, so that the program does not take a part of its input for the
 * whole. Returns -EPIPE if the step takes no more input. */
int step_link_feed(const StepLink *link, bool closes, Error *err);
