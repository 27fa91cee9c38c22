/* Connects the user to a step in the foreground. One thread passes signals and resizes on, and another passes
 * standard input on, so that a program which reads nothing can still be interrupted.
 *
 * The first SIGINT, SIGTERM, SIGHUP or SIGQUIT goes to the step as it is. The second becomes SIGKILL. The
 * third ends sandboxctl without waiting for the result. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "sandboxctl/sessions/step-link.h"

typedef struct StepRelay {
    StepLink link;
    bool has_terminal, passes_input;

    /* relay_start() fills in the rest. */
    int signal_fd;
    sigset_t old_mask;
    pthread_t signals_thread, input_thread;
    bool has_signals_thread, has_input_thread;
} StepRelay;

/* Call relay_stop() afterwards, even if this fails. */
int relay_start(StepRelay *relay, Error *err);
/* Ends the threads and restores the terminal. */
void relay_stop(StepRelay *relay);
