/* Finds artifacts in a run's index. A selection is a path from a dispatch. It names a file, a link, or a
 * folder with everything in it, and must be a folder if it ends with a slash. "/" selects the whole run
 * except its reserved folder. A path never leads through a link. */
#pragma once

#include "base/strv.h"
#include "shared/store/run.h"

/* What to do about a selection that the run does not have. With MISSING_FOLDER_IS_EMPTY, it is refused unless
 * it ends with a slash and the run could have such a folder. */
typedef enum Missing {
    MISSING_REFUSED,
    MISSING_FOLDER_IS_EMPTY,
    MISSING_IGNORED,
} Missing;

/* Lists the selected artifacts, sorted. A missing selection that is refused gives -ENOENT, and the message
 * names it. */
int run_select(const Run *run, const Strv *selections, Missing missing, Entries *ret, Error *err);

/* Opens one artifact for reading. Returns -ENOENT if the run has no regular file at that path. */
int run_open_file(const Run *run, const char *path, uint64_t *ret_bytes, Error *err);

/* Fills in the paths of the selections, sorted and without final slashes. The whole run is "". */
void selections_tidy(const Strv *selections, Strv *ret_paths);
/* Whether the path is one of those, or lies below one. */
bool selections_cover(const Strv *paths, const char *path);
