/* What the open sessions of a run hold in it. Each session has a transit folder with two files: one has its
 * id, and is locked for as long as it lives, and the other lists the paths that it holds. To hold a folder is
 * to hold all that is or will be below it.
 *
 * A session publishes its paths before it takes the run's lock to copy them, and a save reads them under that
 * lock. So a save either comes before the checkout, or is refused. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "shared/store/entries.h"
#include "shared/store/transit.h"

typedef struct Hold {
    char *session_id;
    Strv paths; /* as selections_tidy() gives them */
} Hold;

typedef struct Holds {
    Hold *items;
    size_t count;
} Holds;

/* Reads what the run's live sessions hold, except the one that has this transit folder, which may be NULL. */
int holds_read(int store_fd, const char *run_path, const Transit *own, Holds *ret);
void holds_done(Holds *holds);

/* These return NULL if no session is in the way. The first looks for one that holds the path itself, and the
 * second for one that holds something below it. */
const Hold *holds_find(const Holds *holds, const char *path);
const Hold *holds_find_below(const Holds *holds, const char *path);
/* Returns -EEXIST if a session holds what this change to the run would alter. */
int holds_check_change(const Holds *holds, const Entry *change, Error *err);

/* Marks a transit folder as a live session's, until the descriptor that it returns is closed. */
int hold_begin(const Transit *own, const char *session_id);
/* Publishes the paths that the session holds from now on. Returns -EEXIST, and changes nothing, if one of
 * them overlaps what another session holds. */
int hold_widen(int store_fd, const char *run_path, const Transit *own, const Strv *paths, Error *err);
/* The same for paths that are among those that it holds already. */
int hold_narrow(const Transit *own, const Strv *paths);
