/* What the steps of the supervisor share. They run in sequence, and wait through the event loop, which
 * meanwhile notes the three things that can interrupt any of them: a cancel, a hang-up and SIGTERM. */
#pragma once

#include "shared/registry-client/client.h"
#include "supervisor/instance/connection.h"
#include "supervisor/sandbox/workspace.h"

DEFINE_AUTOPTR(sd_event_source, event_source, sd_event_source_disable_unref)

typedef struct Supervisor {
    sd_event *event;
    Connection connection;
    Settings settings;
    Verdict unfit; /* why nothing can run here, if so; the settings may then be empty */
    int cache_fd;
    Hash build_id;

    Registry *registry; /* these two from their first use */
    Policy *policy;

    Reason interruption;
    bool revoked; /* a real request needs this standby's lease */

    bool send_output, send_milestones;
    uint64_t request_usec; /* when the dispatch began to arrive */
} Supervisor;

/* connection_fd may be -1. Fails only if there can be no event loop; any other fault is noted in unfit. */
int supervisor_init(Supervisor *s, int connection_fd, Error *err);
void supervisor_done(Supervisor *s);

int supervisor_need_registry(Supervisor *s, Verdict *verdict);
/* As much of today's policy as the shape needs, or for NULL all of it. Nothing may point into the old one. */
int supervisor_need_policy(Supervisor *s, const Shape *shape, Verdict *verdict);

/* One turn of the event loop, waiting until the deadline at most. Fails if we have been interrupted. */
int supervisor_turn(Supervisor *s, uint64_t deadline_usec, Verdict *verdict);
/* Handles all that has happened, without waiting. Fails if we have been interrupted. */
int supervisor_catch_up(Supervisor *s, Verdict *verdict);
/* Returns 1 when fd is readable, and 0 at the deadline or when a standby is revoked. */
int supervisor_await(Supervisor *s, int fd, uint64_t deadline_usec, Verdict *verdict);
int reject_interrupted(Verdict *verdict, Reason interruption);

/* {"event": name} */
Json *event_new(const char *name);
/* Tells a client that asked for it that a step has ended. */
void supervisor_milestone(Supervisor *s, const char *name);

/* Has the registry journal and sign a record, and returns the receipt. If it returns NULL, the caller
 * journals the record, unsigned. */
Json *supervisor_record(Supervisor *s, const Json *record, bool clean);
