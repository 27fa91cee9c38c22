/* Putting files into a run, in two steps: collect them from a dead sandbox's folder into transit, and later
 * publish them under the run's lock. */
#pragma once

#include "shared/store/entries.h"
#include "shared/store/store.h"

typedef struct Batch {
    Entries entries; /* sorted, with paths in the run; includes those that were skipped */
    Transit transit;
} Batch;

#define BATCH_EMPTY ((Batch){ .transit = TRANSIT_CLOSED })

/* Lists what is below dir_fd, to be saved below prefix, which is "" or a folder. Follows no link. */
int batch_list(Batch *batch, int dir_fd, const char *prefix, Error *err);
/* Copies the listed files into transit, hashes them and puts them on disk. -ENOSPC if the store is full. */
int batch_copy(Batch *batch, int store_fd, int dir_fd, const char *prefix, Error *err);
void batch_done(Batch *batch);

typedef struct Publication {
    const char *org_id, *run_id;
    const StoreRules *rules;
    /* What the batch replaces, deletions included. May be NULL. */
    const Strv *replaces;
    /* What those selections held when they were checked out. NULL to replace them whatever they hold. */
    const Entries *checked_out;
} Publication;

/* Each file appears whole or not at all, and all are on disk on return. Nothing is changed with -EEXIST, a
 * conflict, or -EDQUOT, a run that would be too large. */
int batch_publish(const Batch *batch, int store_fd, const Publication *publication, Error *err);
