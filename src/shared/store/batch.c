#include "shared/store/batch.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/protocol/names.h"
#include "shared/sandbox-wire/file-steps.h"
#include "shared/store/copy.h"

typedef struct Listing {
    Batch *batch;
    const Waiter *waiter;
    const char *skipped_path; /* the last name that could not be kept */
    const char *moved_to;     /* one such name that holds something from the checkout */
    const char *copied_to;    /* one that is or holds a file or a link */
} Listing;

static const char *name_fault(const char *path, const char *prefix) {
    if (strlen(path) > ARTIFACT_PATH_MAX_BYTES)
        return "path_too_long";
    if (artifact_path_fault(path))
        return "unusable_name";
    return !*prefix && artifact_path_is_reserved(path) ? "reserved_path" : NULL;
}

static int read_target(Entry *entry, const TreeEntry *found) {
    char target[PATH_MAX];

    ssize_t n = readlinkat(found->dir_fd, found->name, target, sizeof target);
    if (n < 0)
        return -errno;
    entry->target = xmemdup0(target, (size_t) n);
    entry->bytes = (uint64_t) n;
    return 0;
}

/* A file is read only if it looks as it did, and yet the checkout cannot vouch for it. */
static int compare_with_checkout(Entry *entry, const Batch *batch, const TreeEntry *found) {
    const Checkout *checkout = batch->checkout;
    const Entry *then = entries_find(&checkout->entries, entry->path);

    if (!then || then->role == ROLE_MISSING || !entry_looks_like(entry, then))
        return 0;
    entry->copy = then->copy;
    if (S_ISREG(entry->mode) && !checkout_vouches_for(checkout, then, &found->st)) {
        autoclose int fd = open_written(found->dir_fd, found->name);
        int r = fd < 0 ? fd : hash_fd(fd, &entry->hash);
        if (r < 0 || !streq(entry->hash.text, then->hash.text))
            return r;
        if (batch->is_live)
            stamp_written(entry, fd);
    }
    entry->hash = then->hash;
    entry->is_untouched = true;
    return 0;
}

/* Looks at something that has a name which cannot be kept, or lies in a folder that has one. */
static int note_stray(Listing *l, const TreeEntry *found) {
    Batch *batch = l->batch;
    const Checkout *checkout = batch->checkout;

    if (batch->is_live)
        *ARRAY_PUSH(batch->strays.items, batch->strays.count) = found->st.st_ino;
    else if (checkout->entries.count == 0)
        return TREE_SKIP;

    bool is_known = checkout_has_stray(checkout, &found->st);
    if (!l->moved_to && !is_known && checkout_may_have_made(checkout, found->dir_fd, found->name))
        l->moved_to = l->skipped_path;
    if ((S_ISREG(found->st.st_mode) || S_ISLNK(found->st.st_mode)) &&
        !(is_known && copy_stamp_of(&found->st).changed_nsec <= checkout->sealed_nsec))
        l->copied_to = l->skipped_path;
    return TREE_KEEP_MODE;
}

/* The walk leaves a folder open to its owner, and the copy needs that too. */
static void note_if_forced(Batch *batch, const char *path, const struct stat *st) {
    if (S_ISDIR(st->st_mode) && (st->st_mode & S_IRWXU) != S_IRWXU)
        entries_add(&batch->forced, &(Entry){ .path = path, .mode = st->st_mode });
}

static int list_entry(const TreeEntry *found, void *context) {
    Listing *l = context;
    Batch *batch = l->batch;
    mode_t mode = found->st.st_mode;

    int r = waiter_check(l->waiter);
    if (r < 0)
        return r;
    if (batch->is_live && startswith(found->name, DRAFT_PREFIX))
        return TREE_SKIP;
    if (l->skipped_path && path_below(found->path, l->skipped_path))
        return note_stray(l, found);

    autofree char *path = xasprintf("%s%s%s", batch->prefix, *batch->prefix ? "/" : "", found->path);
    Entry listed = entry_of(path, &found->st), *entry = entries_add(&batch->entries, &listed);
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
        entry->skipped = "special_file";
        return TREE_SKIP;
    }
    if ((entry->skipped = name_fault(path, batch->prefix))) {
        l->skipped_path = entry->path + (strlen(path) - strlen(found->path));
        return note_stray(l, found);
    }
    note_if_forced(batch, found->path, &found->st);
    r = S_ISLNK(mode) ? read_target(entry, found) : 0;
    return r < 0 ? r : compare_with_checkout(entry, batch, found);
}

/* Refuses the batch if something that was checked out may now be under a name that cannot be kept. A file
 * that was moved by copying cannot be told from a new one, so any such file counts once a stored one is gone.
 */
static int check_losses(const Listing *l, Error *err) {
    Batch *batch = l->batch;

    ENTRIES_FOREACH (then, &batch->checkout->entries) {
        const Entry *now = entries_find(&batch->entries, then->path);
        bool is_gone = !now || now->skipped;

        if (then->role != ROLE_SELECTED ||
            (!is_gone && (now->is_untouched || (S_ISDIR(now->mode) && S_ISDIR(then->mode)))))
            continue;
        batch->lacks_checked_out |= is_gone;
        const char *name = l->moved_to ? l->moved_to : is_gone && !S_ISDIR(then->mode) ? l->copied_to : NULL;
        if (!name)
            continue;

        autofree char *printable = text_printable(name, 200);
        const char *fault = artifact_path_fault(name);
        return refuse(
            err, -EEXIST,
            "the name \"%s\" %s, and without it the run might lose \"%.200s\", so nothing was saved",
            printable, fault ? fault : "is reserved for logs", then->path);
    }
    return 0;
}

static void add_folders_of(Entries *entries, const char *prefix) {
    for (const char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');
        autofree char *path = xmemdup0(prefix, (size_t) (end - prefix));
        Entry folder = entry_of_new_folder(path);
        entries_add(entries, &folder);
    }
}

static int list_all(Batch *batch, int dir_fd, const Waiter *waiter, Error *err) {
    Listing listing = { batch, waiter };
    struct stat top;

    if (fstat(dir_fd, &top) < 0)
        return fail(err, -errno, "list what the sandbox wrote");
    note_if_forced(batch, "", &top);
    int r = tree_walk(dir_fd, list_entry, &listing);
    if (r < 0)
        return fail_unless_stopped(err, r, "list what the sandbox wrote");
    if (batch->entries.count > 0)
        add_folders_of(&batch->entries, batch->prefix);
    entries_sort(&batch->entries);
    return check_losses(&listing, err);
}

int batch_list(Batch *batch, int dir_fd, const char *prefix, const Checkout *checkout, const Waiter *waiter,
               Error *err) {
    *batch = (Batch){ .prefix = prefix, .checkout = checkout };
    return list_all(batch, dir_fd, waiter, err);
}

int batch_list_live(Batch *batch, int dir_fd, const char *prefix, const Checkout *checkout,
                    const Waiter *waiter, Error *err) {
    *batch = (Batch){ .prefix = prefix, .checkout = checkout, .is_live = true };
    return list_all(batch, dir_fd, waiter, err);
}

static int restore_mode(const Entry *folder, int top_fd) {
    autoclose int fd = *folder->path ? open_beneath(top_fd, folder->path, O_RDONLY | O_DIRECTORY, 0) : -1;

    if (*folder->path && fd < 0)
        return fd == -EACCES ? 0 : fd; /* The listing failed before it had changed this one. */
    return fchmod(fd < 0 ? top_fd : fd, folder->mode & ~(mode_t) S_IFMT) < 0 ? -errno : 0;
}

int batch_restore_modes(const Batch *batch, int dir_fd) {
    int failure = 0;

    for (size_t i = batch->forced.count; i > 0; i--) {
        int r = restore_mode(&batch->forced.items[i - 1], dir_fd);
        failure = r < 0 ? r : failure;
    }
    return failure;
}

bool batch_changes_nothing(const Batch *batch) {
    ENTRIES_FOREACH (entry, &batch->entries)
        if (!entry->skipped && !entry->is_untouched)
            return false;
    return !batch->lacks_checked_out;
}

void batch_done(Batch *batch) {
    entries_done(&batch->entries);
    entries_done(&batch->forced);
    free(batch->strays.items);
    batch->strays = (Inodes){ 0 };
}
