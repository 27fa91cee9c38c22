/* The artifact store: a private tree of files for each organisation and run.
 *
 *   runs/.format                the version of this layout
 *   runs/.staging/<name>/       files on their way in and runs on their way out, each locked by its owner
 *   runs/<org>/<run>/           locked with flock(), shared to read; its mtime is the run's last use
 *   runs/<org>/<run>/files/     folders and regular files, and never anything else
 *   runs/<org>/<run>/usage      "<bytes> <entries>"; absent during a change, and then counted afresh
 *
 * No id starts with a dot, so no organisation can collide with our names. */
#pragma once

#include "shared/policy/policy.h"

#define STORE_FORMAT_VERSION 1

/* Returns the store's descriptor, having checked its format. */
int store_open(const Settings *settings, Error *err);

typedef enum RunAccess {
    RUN_READ,
    RUN_CHANGE,
    RUN_CREATE, /* and change */
} RunAccess;

typedef struct Run {
    int fd; /* holds the lock */
    int files_fd;
} Run;

#define RUN_CLOSED ((Run){ -1, -1 })

/* Waits for the lock. -ENOENT if there is no such run. */
int run_open(int store_fd, const char *org_id, const char *run_id, RunAccess access, Run *ret, Error *err);
void run_done(Run *run);

/* Counts as a use, if the run exists. */
void store_touch_run(const Settings *settings, const char *org_id, const char *run_id);

/* Returns 1 if there was such a run. */
int store_delete_run(int store_fd, const char *org_id, const char *run_id, Error *err);

/* Deletes the runs that have outlived the rules, and what dead supervisors left in transit. Returns how many
 * runs went. It waits for no lock: a run that is in use has not expired. */
int store_expire(const Settings *settings, const StoreRules *rules, Error *err);

/* A folder in transit, which store_expire() leaves alone while it is open. */
typedef struct Transit {
    int parent_fd, fd;
    char *name;
} Transit;

#define TRANSIT_CLOSED ((Transit){ -1, -1, NULL })

int transit_create(int store_fd, Transit *ret);
/* Deletes it and what it holds. */
void transit_done(Transit *transit);
