/* A tenure is a session's standing in its run. The session holds its checkout, and whatever it has stored
 * since. Nobody else can change those paths (holds.h), so the session's saves meet no conflict there. The run
 * does not expire meanwhile.
 *
 * A session saves as an operation does, with a new transit folder each time, and with these differences:
 *
 *   1. It freezes its processes, and lists the workspace with batch_list_live().
 *   2. Its Save has the tenure as `own`, and its Delivery has the tenure's selections as `checked_out`.
 *   3. If the batch was saved, or changed nothing, it calls tenure_renew().
 *   4. Whatever happened, it calls batch_restore_modes(), and then thaws its processes. */
#pragma once

#include "shared/store/batch.h"
#include "shared/store/holds.h"

typedef struct Tenure {
    Transit transit;
    int alive_fd;
    char *run_path;   /* in the store */
    Strv checked_out; /* the selections with which the session opened, as selections_tidy() gives them */
    Strv selections;  /* those, and what it has stored outside them */
    Strv *claimed;    /* what the selections will be once the save that is being made is committed */
} Tenure;

#define TENURE_CLOSED ((Tenure){ .transit = TRANSIT_CLOSED, .alive_fd = -1 })

/* Call this before the checkout is copied. Returns -EEXIST, naming the other session, if that holds an
 * overlapping selection, and -ENOSPC if the store is full. */
int tenure_begin(Tenure *t, int store_fd, const char *org_id, const char *run_id, const char *session_id,
                 const Strv *checkout, Error *err);
/* Whether the run was deleted. */
bool tenure_is_revoked(const Tenure *t);

/* Takes hold of what the batch is about to store outside the selections. save_add_outputs() calls this before
 * the commit, so that no other session can check those paths out first. */
int tenure_claim(const Tenure *t, const Batch *batch, const Run *run, const Holds *others, Error *err);

/* Makes the checkout describe the workspace as it was just saved, and the selections cover it. A later save
 * then costs only what has changed since, and deletes what the session has deleted since.
 *
 * The workspace is still frozen, and the run still locked, or closed if the batch changed nothing. clock_fd
 * is a folder on the workspace's filesystem that the sandbox cannot see. is_live says that processes are
 * alive, which may hold shared mappings. After a failure the next save is still right, but reads each file.
 */
int tenure_renew(Tenure *t, Checkout *checkout, const Batch *saved, const Run *run, int clock_fd,
                 bool is_live, Error *err);
void tenure_done(Tenure *t);
