#include "shared/store/conflict.h"

/* A folder's time is left out, since it moves whenever a program makes a temporary file there. A file whose
 * ctime has moved is still the same if its hash is. */
static bool is_same_version(const Run *run, const Entry *then, Entry now) {
    if (!S_ISREG(now.mode))
        return S_ISDIR(now.mode) ? then->mode == now.mode : entry_looks_like(then, &now);
    if (then->inode == now.inode && then->changed_nsec == now.changed_nsec)
        return true;

    /* The checkout has looked at the file itself, of which the index may know an earlier stamp. */
    autoclose int fd = run_open_entry(run, &now);
    return fd >= 0 && entry_looks_like(then, &now) &&
           ((then->inode == now.inode && then->changed_nsec == now.changed_nsec) ||
            streq(then->hash.text, now.hash.text));
}

const char *conflict_find_theirs(const Run *run, const Entries *checked_out, const Entries *stored) {
    ENTRIES_FOREACH (then, checked_out) {
        const Entry *now = entries_find(stored, then->path);
        if (then->role == ROLE_SELECTED && !(now && is_same_version(run, then, *now)))
            return then->path;
    }
    ENTRIES_FOREACH (now, stored) {
        const Entry *then = entries_find(checked_out, now->path);
        if (!then || (then->role != ROLE_SELECTED && !S_ISDIR(now->mode)))
            return now->path;
    }
    return NULL;
}

bool conflict_has_ours(const Batch *batch, const Strv *paths) {
    ENTRIES_FOREACH (entry, &batch->entries) {
        if (entry->skipped || entry->is_untouched || !selections_cover(paths, entry->path))
            continue;
        const Entry *then = entries_find(&batch->checkout->entries, entry->path);
        if (!then || !S_ISDIR(entry->mode) || entry->mode != then->mode)
            return true;
    }
    return batch->lacks_checked_out;
}
