#include "shared/store/tenure.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/store/store.h"

static void add_all(Strv *to, const Strv *from) {
    strv_extend(to, (const char *const *) from->items);
}

int tenure_begin(Tenure *t, int store_fd, const char *org_id, const char *run_id, const char *session_id,
                 const Strv *checkout, Error *err) {
    *t = TENURE_CLOSED;
    t->run_path = xasprintf("%s/%s", org_id, run_id);
    t->claimed = xcalloc(1, sizeof *t->claimed);
    selections_tidy(checkout, &t->checked_out);
    add_all(&t->selections, &t->checked_out);

    int r = transit_create_for_session(store_fd, org_id, run_id, &t->transit);
    if (r >= 0)
        r = t->alive_fd = hold_begin(&t->transit, session_id);
    r = r < 0 ? store_fail_write(store_fd, r, (Tally){ 0 }, err)
              : hold_widen(store_fd, t->run_path, &t->transit, &t->selections, err);
    if (r < 0)
        tenure_done(t);
    return r;
}

bool tenure_is_revoked(const Tenure *t) {
    return transit_is_revoked(&t->transit);
}

/* A folder is held whole only if the session alone has made it. In any other, each entry is held by itself.
 */
static bool is_own_folder(const char *path, const Batch *batch, const Run *run, const Holds *others) {
    Entry stored;

    return !entries_find(&batch->checkout->entries, path) && !index_find(&run->index, path, &stored) &&
           !holds_find_below(others, path);
}

int tenure_claim(const Tenure *t, const Batch *batch, const Run *run, const Holds *others, Error *err) {
    Strv *claimed = t->claimed;

    /* The entries are sorted, so the list is sorted at each turn. */
    strv_done(claimed);
    ENTRIES_FOREACH (entry, &batch->entries)
        if (!entry->skipped && !entry->is_untouched && !selections_cover(&t->selections, entry->path) &&
            !selections_cover(claimed, entry->path) &&
            (!S_ISDIR(entry->mode) || is_own_folder(entry->path, batch, run, others)))
            strv_add(claimed, entry->path);

    bool is_wider = claimed->count > 0;
    add_all(claimed, &t->selections);
    strv_sort(claimed);
    return is_wider ? hold_widen(run->store_fd, t->run_path, &t->transit, claimed, err) : 0;
}

/* What the session had stored outside its checkout, and has now deleted, is let go. */
static void renew_selections(Tenure *t, const Batch *saved, bool has_committed) {
    const Strv *held = has_committed && t->claimed->count > 0 ? t->claimed : &t->selections;
    Strv kept = { 0 };

    STRV_FOREACH (path, held) {
        const Entry *entry = entries_find(&saved->entries, path);
        if ((entry && !entry->skipped) || selections_cover(&t->checked_out, path))
            strv_add(&kept, path);
    }
    /* If this fails, others are kept from a few more paths than they need be. */
    if (kept.count < max_u64(held->count, t->claimed->count))
        (void) hold_narrow(&t->transit, &kept);
    strv_done(t->claimed);
    strv_done(&t->selections);
    t->selections = kept;
}

/* An entry of a checkout names the version that the store has, and a batch's does not. */
static void name_stored_version(Entry *entry, const Checkout *before, const Index *committed) {
    Entry stored;
    const Entry *known = entry->is_untouched ? entries_find(&before->entries, entry->path)
                         : index_find(committed, entry->path, &stored) ? &stored
                                                                       : NULL;
    if (!known)
        return;
    entry->inode = known->inode;
    entry->changed_nsec = known->changed_nsec;
}

int tenure_renew(Tenure *t, Checkout *checkout, const Batch *saved, const Run *run, int clock_fd,
                 bool is_live, Error *err) {
    autodone(index) Index committed = { 0 };
    Checkout renewed = { .strays = inodes_sorted_copy(&saved->strays) };

    /* Without the new index, the next save compares the stored files by their hashes. */
    if (run->fd >= 0 && index_open(run->fd, run->files_fd, &committed) < 0) {
        index_done(&committed);
        committed = (Index){ 0 };
    }
    renew_selections(t, saved, run->fd >= 0);

    ENTRIES_FOREACH (listed, &saved->entries) {
        if (listed->skipped)
            continue;
        Entry *entry = entries_add(&renewed.entries, listed);
        name_stored_version(entry, checkout, &committed);
        entry->role = selections_cover(&t->selections, entry->path) ? ROLE_SELECTED : ROLE_PARENT;
        if (is_live && entry->may_have_writer)
            entry->copy = (CopyStamp){ 0 };
        entry->is_untouched = entry->may_have_writer = false;
    }
    checkout_done(checkout);
    *checkout = renewed;
    return checkout_seal(checkout, clock_fd, err);
}

void tenure_done(Tenure *t) {
    /* The run was in use until now, even if nothing was saved. */
    if (t->alive_fd >= 0) {
        autofree char *path = xasprintf("../%s", t->run_path);
        (void) utimensat(t->transit.parent_fd, path, NULL, 0);
    }
    close_fd(&t->alive_fd);
    transit_done(&t->transit);
    strv_done(&t->checked_out);
    strv_done(&t->selections);
    if (t->claimed)
        strv_done(t->claimed);
    free(t->claimed);
    free(t->run_path);
    *t = TENURE_CLOSED;
}
