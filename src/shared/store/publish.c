/* Moves a batch from transit into its run. Every check that can refuse the batch comes before the first
 * change to the run's files. */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/store/batch.h"
#include "shared/store/select.h"

#define USAGE_FILE "usage"

typedef struct RunSize {
    uint64_t bytes, entries;
} RunSize;

typedef struct Change {
    const Batch *batch;
    Run run;
    Entries replaced; /* what the replaced selections hold now */
    RunSize usage;
} Change;

static void change_done(Change *c) {
    run_done(&c->run);
    entries_done(&c->replaced);
}

static int usage_read(const Run *run, RunSize *ret, Error *err) {
    autofree char *text = NULL;
    char *space = file_read_value_at(run->fd, USAGE_FILE, &text) < 0 ? NULL : strchr(text, ' ');
    if (space) {
        *space = '\0';
        if (parse_u64(text, &ret->bytes) >= 0 && parse_u64(space + 1, &ret->entries) >= 0)
            return 0;
    }

    autodone(entries) Entries all = { 0 };
    int r = run_select_all(run, &all, err);
    *ret = (RunSize){ entries_bytes(&all), all.count };
    return r;
}

static bool is_same_version(const Entry *a, const Entry *b) {
    return b && a->is_dir == b->is_dir &&
           (a->is_dir || (a->inode == b->inode && a->changed_nsec == b->changed_nsec));
}

static const Entry *first_not_in(const Entries *these, const Entries *those) {
    for (size_t i = 0; i < these->count; i++)
        if (!is_same_version(&these->items[i], entries_find(those, these->items[i].path)))
            return &these->items[i];
    return NULL;
}

static int check_unchanged(const Entries *then, const Entries *now, Error *err) {
    const Entry *changed = first_not_in(then, now);
    changed = changed ? changed : first_not_in(now, then);
    if (changed)
        return refuse(
            err, -EEXIST,
            "another operation changed \"%.200s\" while it was checked out, so nothing was saved; run "
            "this one again",
            changed->path);
    return 0;
}

/* Computes the size that the run will have, and refuses growth beyond its limits. Also refuses a file that
 * would take the place of a folder, or the reverse, unless the old one is among the replaced entries. */
static int weigh(Change *c, const StoreRules *rules, Error *err) {
    const Entries *new = &c->batch->entries;
    RunSize before = c->usage, *after = &c->usage;

    after->bytes += entries_bytes(new) - entries_bytes(&c->replaced);
    after->entries -= c->replaced.count;
    for (size_t i = 0; i < new->count; i++) {
        const Entry *entry = &new->items[i];
        struct stat old;

        if (entry->skipped)
            continue;
        after->entries++;
        if (entries_find(&c->replaced, entry->path) || fstatat(c->run.files_fd, entry->path, &old, 0) < 0)
            continue;
        if (S_ISDIR(old.st_mode) != entry->is_dir)
            return refuse(err, -EEXIST,
                          "\"%.200s\" is a %s in this run, so nothing was saved; check it out to replace it",
                          entry->path, entry->is_dir ? "file" : "folder");
        after->entries--;
        after->bytes -= entry->is_dir ? 0 : (uint64_t) old.st_size;
    }

    if (after->bytes > max_u64(rules->run_max_bytes, before.bytes))
        return refuse(err, -EDQUOT, "the run would hold %s, over its limit of %s, so nothing was saved",
                      format_bytes(after->bytes).text, format_bytes(rules->run_max_bytes).text);
    if (after->entries > max_u64(rules->run_max_files, before.entries))
        return refuse(err, -EDQUOT,
                      "the run would hold more than %" PRIu64 " files and folders, so nothing was saved",
                      rules->run_max_files);
    return 0;
}

/* Whether the sandbox left a checked-out file as it was. The stored file then stays in place and keeps its
 * inode, so another operation that has it checked out sees no conflict. */
static bool is_untouched(const Change *c, const Entry *entry, const Entry *old) {
    if (old->is_dir || old->bytes != entry->bytes || old->executable != entry->executable ||
        old->modified.tv_sec != entry->modified.tv_sec || old->modified.tv_nsec != entry->modified.tv_nsec)
        return false;

    Hash hash;
    autoclose int fd = open_beneath(c->run.files_fd, old->path, O_RDONLY, 0);
    return fd >= 0 && hash_fd(fd, &hash) >= 0 && streq(hash.text, entry->hash.text);
}

static int remove_path(const Run *run, const char *path) {
    autofree char *folder = path_dirname(path);
    autoclose int fd = dir_open_at(run->files_fd, folder);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR ? 0 : fd;
    return tree_remove_at(fd, path_basename(path));
}

static int place(const Change *c, const Entry *entry) {
    const Entry *old = entries_find(&c->replaced, entry->path);

    int r = old && old->is_dir != entry->is_dir ? remove_path(&c->run, entry->path) : 0;
    if (r < 0 || (old && !entry->is_dir && is_untouched(c, entry, old)))
        return r;
    if (entry->is_dir)
        return mkdirat(c->run.files_fd, entry->path, 0755) < 0 && errno != EEXIST ? -errno : 0;

    autofree char *name = xasprintf("%zu", entry->transit_name);
    return renameat(c->batch->transit.fd, name, c->run.files_fd, entry->path) < 0 ? -errno : 0;
}

/* Syncs each folder that gained or lost one of these entries. */
static int sync_parents(const Run *run, const Entries *entries) {
    autofree char *previous = NULL;

    for (size_t i = 0; i < entries->count; i++) {
        char *folder = path_dirname(entries->items[i].path);
        bool done = streq(folder, previous);
        free(previous);
        previous = folder;

        autoclose int fd = done ? -ENOENT : dir_open_at(run->files_fd, folder);
        if (fd >= 0 ? fsync(fd) < 0 : fd != -ENOENT && fd != -ENOTDIR)
            return fd < 0 ? fd : -errno;
    }
    return 0;
}

static int apply(const Change *c) {
    const Entries *new = &c->batch->entries;
    int r = unlinkat(c->run.fd, USAGE_FILE, 0) < 0 && errno != ENOENT ? -errno : 0;

    /* Deletions come last, so that a crash leaves a file that the sandbox renamed under both names rather
     * than under neither. */
    for (size_t i = 0; i < new->count &&r >= 0; i++)
        r = new->items[i].skipped ? 0 : place(c, &new->items[i]);
    for (size_t i = 0; i < c->replaced.count && r >= 0; i++) {
        const Entry *kept = entries_find(new, c->replaced.items[i].path);
        if (!kept || kept->skipped)
            r = remove_path(&c->run, c->replaced.items[i].path);
    }
    if (r >= 0)
        r = sync_parents(&c->run, new);
    return r < 0 ? r : sync_parents(&c->run, &c->replaced);
}

int batch_publish(const Batch *batch, int store_fd, const Publication *p, Error *err) {
    autodone(change) Change c = { batch, RUN_CLOSED };

    int r = run_open(store_fd, p->org_id, p->run_id, RUN_CREATE, &c.run, err);
    if (r >= 0 && p->replaces)
        r = run_select(&c.run, p->replaces, MISSING_IGNORED, &c.replaced, err);
    if (r >= 0 && p->checked_out)
        r = check_unchanged(p->checked_out, &c.replaced, err);
    if (r >= 0)
        r = usage_read(&c.run, &c.usage, err);
    if (r >= 0)
        r = weigh(&c, p->rules, err);
    if (r < 0)
        return r;

    r = apply(&c);
    if (r < 0)
        return fail(err, r == -EEXIST ? -EIO : r, "save the artifacts, of which some may have been saved");

    /* A failure is ignored, because without this file the next writer counts the run's size itself. */
    autofree char *usage = xasprintf("%" PRIu64 " %" PRIu64 "\n", c.usage.bytes, c.usage.entries);
    (void) file_replace_at(c.run.fd, USAGE_FILE, usage, strlen(usage), 0600, FILE_VOLATILE);
    return 0;
}
