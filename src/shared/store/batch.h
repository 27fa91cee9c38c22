/* Saves a sandbox's files to a run, in two parts. Once the sandbox is dead, its files are listed and copied
 * into transit. Later they are published: renamed into the run, under the run's lock. */
#pragma once

#include "shared/store/entries.h"
#include "shared/store/store.h"

typedef struct Batch {
    Entries entries; /* sorted by their paths in the run; includes the skipped files */
    Transit transit;
} Batch;

#define BATCH_EMPTY ((Batch){ .transit = TRANSIT_CLOSED })

/* Lists everything below dir_fd, without following links. prefix is the folder of the run in which the files
 * will be saved, or "" for its top. */
int batch_list(Batch *batch, int dir_fd, const char *prefix, Error *err);
/* Copies the listed files into transit, hashes them and syncs them. Returns -ENOSPC if the store is full. */
int batch_copy(Batch *batch, int store_fd, int dir_fd, const char *prefix, Error *err);
void batch_done(Batch *batch);

typedef struct Publication {
    const char *org_id, *run_id;
    const StoreRules *rules;
    /* The selections (select.h) that the batch replaces: whatever they hold that the batch lacks is deleted.
     * May be NULL. */
    const Strv *replaces;
    /* What those selections held when they were checked out. Any change since then is a conflict. With NULL,
     * they are replaced whatever they hold. */
    const Entries *checked_out;
} Publication;

/* Moves the batch into its run. Each file appears whole or not at all, and all are on disk on return. Returns
 * -EEXIST for a conflict and -EDQUOT if the run would grow too large; in both cases no file has changed. */
int batch_publish(const Batch *batch, int store_fd, const Publication *publication, Error *err);
