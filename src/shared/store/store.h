/* The artifact store: a private tree of files for each organisation and run.
 *
 *   runs/.format                the version of this layout
 *   runs/.staging/<name>/       transit: files on their way in or a run on its way out; locked while in use
 *   runs/<org>/<run>/           locked with flock(), shared by readers; its mtime is the run's last use
 *   runs/<org>/<run>/files/     folders and regular files, and never anything else
 *   runs/<org>/<run>/usage      "<bytes> <entries>"; if it is missing, the next writer counts them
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
    RUN_CREATE, /* like RUN_CHANGE, but creates the run if it does not exist */
} RunAccess;

typedef struct Run {
    int fd; /* holds the lock */
    int files_fd;
} Run;

#define RUN_CLOSED ((Run){ -1, -1 })

/* Opens a run and waits for its lock. Returns -ENOENT if there is no such run. */
int run_open(int store_fd, const char *org_id, const char *run_id, RunAccess access, Run *ret, Error *err);
void run_done(Run *run);

/* Marks the run as used now, which puts off its expiry. Does nothing if there is no such run. */
void store_touch_run(const Settings *settings, const char *org_id, const char *run_id);

/* Returns 1 if the run was deleted, and 0 if there was no such run. */
int store_delete_run(int store_fd, const char *org_id, const char *run_id, Error *err);

/* Deletes the runs that have been unused for longer than the rules allow, and whatever dead supervisors left
 * in transit. Returns the number of runs deleted. A locked run is in use, so it is skipped and not waited
 * for. */
int store_expire(const Settings *settings, const StoreRules *rules, Error *err);

/* A folder in transit, which store_expire() leaves alone while it is open. */
typedef struct Transit {
    int parent_fd, fd;
    char *name;
} Transit;

#define TRANSIT_CLOSED ((Transit){ -1, -1, NULL })

int transit_create(int store_fd, Transit *ret);
/* Deletes the folder and its contents. */
void transit_done(Transit *transit);
