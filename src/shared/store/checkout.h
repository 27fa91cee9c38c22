/* Copies selected artifacts into a workspace, and remembers what each copy looked like. A save can then tell
 * which files a program has left alone, without reading them. */
#pragma once

#include "shared/store/select.h"

typedef struct Inodes {
    uint64_t *items;
    size_t count;
} Inodes;

Inodes inodes_sorted_copy(const Inodes *inodes);

/* A checkout that is all zero is empty. */
typedef struct Checkout {
    Entries entries; /* sorted; they include the folders that lead to the selections */
    Inodes strays;   /* sorted; in a session, what the last save skipped because of a name */
    /* By the workspace's clock, every copy was made no later than this, and any change comes later. It is 0
     * if that could not be made sure of. */
    uint64_t sealed_nsec;
    bool is_on_tmpfs;
} Checkout;

/* Lists what the selections need in a workspace. It stops soon after max_entries, so a caller must refuse a
 * checkout that has more. */
int checkout_select(Checkout *checkout, const Run *run, const Strv *selections, Missing missing,
                    uint64_t max_entries, Error *err);
/* Copies the entries into an empty directory, at their own paths. */
int checkout_copy(Checkout *checkout, const Run *run, int dir_fd, const Waiter *waiter, Error *err);
/* Call this after the copy, before any program can change it. It waits for the next tick of the filesystem's
 * clock, because a write within the tick of the copy would leave a file's ctime as it was. */
int checkout_seal(Checkout *checkout, int dir_fd, Error *err);
void checkout_done(Checkout *checkout);

CopyStamp copy_stamp_of(const struct stat *st);
/* Whether the file that has this status is sure to be the unchanged copy of that entry. */
bool checkout_vouches_for(const Checkout *checkout, const Entry *entry, const struct stat *st);
/* Whether this file, folder or link may have been made by the checkout, under whatever name. */
bool checkout_may_have_made(const Checkout *checkout, int dir_fd, const char *name);
/* Whether the session's last save skipped this too, so that the run has nothing of it to lose. */
bool checkout_has_stray(const Checkout *checkout, const struct stat *st);
