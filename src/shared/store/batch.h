/* A batch is what a dead sandbox left in one folder of its workspace. It is listed and compared with the
 * checkout, and what has changed is copied into transit. save.h then moves that into the run. */
#pragma once

#include "shared/store/checkout.h"
#include "shared/store/transit.h"

/* A batch that is all zero is empty. */
typedef struct Batch {
    Entries entries; /* sorted by their paths in the run; includes those that are skipped */
    const char *prefix;
    const Checkout *checkout;
    bool lacks_checked_out; /* Something that was checked out is gone. */
} Batch;

/* Lists everything below dir_fd, without following links. prefix is the folder of the run in which it will be
 * saved, or "" for its top. The batch borrows the prefix and the checkout, which may be empty. Returns
 * -EEXIST if saving would lose a stored file, because it has been given a name that cannot be kept. */
int batch_list(Batch *batch, int dir_fd, const char *prefix, const Checkout *checkout, const Waiter *waiter,
               Error *err);
/* Whether saving the batch would leave the run as it is. */
bool batch_changes_nothing(const Batch *batch);
/* Copies the files that have changed into transit, hashes them and flushes them. Returns -ENOSPC if the store
 * is full. */
int batch_copy(Batch *batch, int dir_fd, const Transit *transit, const Waiter *waiter, Error *err);
void batch_done(Batch *batch);
