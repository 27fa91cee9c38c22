/* Lists and reads the artifacts of a run. The caller must hold the run's lock. For a run that does not exist,
 * pass RUN_CLOSED, which counts as empty. */
#pragma once

#include "shared/store/entries.h"
#include "shared/store/store.h"

/* What to do about a selection that the run does not have. With MISSING_FOLDER_IS_EMPTY, it is refused unless
 * it ends with a slash. */
typedef enum Missing {
    MISSING_REFUSED,
    MISSING_FOLDER_IS_EMPTY,
    MISSING_IGNORED,
} Missing;

/* Lists the selected artifacts, sorted. A selection is a path from a dispatch that names a file, or a folder
 * with everything in it. "/" selects the whole run except its reserved folder. A missing selection that is
 * refused gives -ENOENT, and the message names it. */
int run_select(const Run *run, const Strv *selections, Missing missing, Entries *ret, Error *err);
int run_select_all(const Run *run, Entries *ret, Error *err);

/* Copies selected entries into a directory, at their own paths. */
int run_copy_out(const Run *run, const Entries *entries, int dir_fd, Error *err);

/* Opens one artifact for reading. Returns -ENOENT if the run has no file at that path. */
int run_open_file(const Run *run, const char *path, uint64_t *ret_bytes, Error *err);
