/* Merges downloaded files, folders and links into a local folder, the top. Files and links replace those of
 * the same name, and nothing else is deleted.
 *
 * A sandbox chose the paths and the links, so none of them is trusted. Nothing is written outside the top or
 * through a link below it. Links are created last, when it is known where each of them leads. */
#pragma once

#include "base/error.h"
#include "sandboxctl/folders/draft.h"

typedef struct LocalMerge {
    const char *name; /* of the top, for messages */
    int top_fd;       /* the caller owns it */
    bool keeps_links; /* also those that may lead out of the top */
    bool sets_top;    /* whether a node for the top may change the top's own mode and time */

    /* The rest starts as zero. The folder that was last written to stays open, since an archive has the
     * entries of one folder side by side. */
    char *open_path;
    int open_fd;
    Nodes folders, links;
} LocalMerge;

/* Adds a folder or a link. Missing folders above it are created. */
int merge_add(LocalMerge *merge, const Node *node, Error *err);
/* Starts a file. The caller writes the content to the draft, and must commit it or be done with it before
 * anything else is added. */
int merge_start_file(LocalMerge *merge, const Node *node, Draft *draft, Error *err);
int merge_commit_file(const LocalMerge *merge, const Node *node, Draft *draft, Error *err);
/* Reports that the node could not be written, by its local path. Returns code. */
int merge_fail(const LocalMerge *merge, const Node *node, int code, Error *err);

/* Creates the links, with a notice for those that are skipped. Call it once the whole download has come. */
int merge_finish(LocalMerge *merge, Error *err);
/* Gives the folders their modes and times, also after a failure. Until then they have to stay writable. */
void merge_done(LocalMerge *merge);
