/* Taking artifacts out of a run, whose lock the caller holds. A run that does not exist is RUN_CLOSED. */
#pragma once

#include "shared/store/entries.h"
#include "shared/store/store.h"

typedef enum Missing {
    MISSING_REFUSED,
    MISSING_FOLDER_IS_EMPTY,
    MISSING_IGNORED,
} Missing;

/* Lists, sorted, what a dispatch's selections name: files, and folders with all that they hold. "/" is the
 * whole run but for its reserved folder. -ENOENT, with the name, for one that is not there. */
int run_select(const Run *run, const Strv *selections, Missing missing, Entries *ret, Error *err);
int run_select_all(const Run *run, Entries *ret, Error *err);

/* Copies selected entries into a directory, at their own paths. */
int run_copy_out(const Run *run, const Entries *entries, int dir_fd, Error *err);

/* Opens one artifact for reading. -ENOENT if there is no file of that name. */
int run_open_file(const Run *run, const char *path, uint64_t *ret_bytes, Error *err);
