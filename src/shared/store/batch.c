#include "shared/store/batch.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/host/quota.h"
#include "shared/protocol/names.h"

typedef struct Listing {
    Entries *entries;
    const char *prefix;
} Listing;

static const char *why_skipped(const char *path, const char *prefix, mode_t mode) {
    if (S_ISLNK(mode))
        return "symbolic_link";
    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return "special_file";
    if (strlen(path) > ARTIFACT_PATH_MAX_BYTES)
        return "path_too_long";
    if (artifact_path_fault(path))
        return "unusable_name";
    return !*prefix && artifact_path_is_reserved(path) ? "reserved_path" : NULL;
}

static int list_entry(const TreeEntry *found, void *context) {
    const Listing *l = context;
    autofree char *path = xasprintf("%s%s%s", l->prefix, *l->prefix ? "/" : "", found->path);
    Entry *entry = entries_add(l->entries, path, &found->st);

    entry->skipped = why_skipped(path, l->prefix, found->st.st_mode);
    entry->transit_name = l->entries->count;
    if (entry->skipped)
        return TREE_SKIP;

    /* Make the file readable. chmod follows links, but the sandbox is dead, so nothing can have replaced the
     * file with a link since tree_walk() examined it. */
    if (!entry->is_dir && !(found->st.st_mode & S_IRUSR) &&
        fchmodat(found->dir_fd, found->name, S_IRUSR, 0) < 0)
        return -errno;
    return TREE_CONTINUE;
}

static void add_folders_of(Entries *entries, const char *prefix) {
    for (const char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');
        autofree char *folder = xmemdup0(prefix, (size_t) (end - prefix));
        entries_add(entries, folder, &(struct stat){ .st_mode = S_IFDIR });
    }
}

int batch_list(Batch *batch, int dir_fd, const char *prefix, Error *err) {
    int r = tree_walk(dir_fd, list_entry, &(Listing){ &batch->entries, prefix });
    if (batch->entries.count > 0)
        add_folders_of(&batch->entries, prefix);
    entries_sort(&batch->entries);
    return r < 0 ? fail(err, r, "list what the sandbox wrote") : 0;
}

static bool is_saved_file(const Entry *entry) {
    return !entry->skipped && !entry->is_dir;
}

static int copy_file(Entry *entry, int dir_fd, const char *prefix, int transit_fd) {
    autofree char *name = xasprintf("%zu", entry->transit_name);
    autoclose int from_fd =
        open_beneath(dir_fd, *prefix ? path_below(entry->path, prefix) : entry->path, O_RDONLY, 0);
    autoclose int to_fd = from_fd < 0 ? from_fd : entry_copy(entry, from_fd, transit_fd, name);
    if (to_fd < 0)
        return to_fd;

    /* Start every file's writeback before waiting for any, so that one flush of the filesystem's log serves
     * them all. */
    (void) sync_file_range(to_fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return hash_fd(from_fd, &entry->hash);
}

static int sync_copy(const Entry *entry, int transit_fd) {
    autofree char *name = xasprintf("%zu", entry->transit_name);
    autoclose int fd = open_beneath(transit_fd, name, O_RDONLY, 0);
    return fd < 0 ? fd : fsync(fd) < 0 ? -errno : 0;
}

int batch_copy(Batch *batch, int store_fd, int dir_fd, const char *prefix, Error *err) {
    Entries *entries = &batch->entries;
    QuotaUsage room;

    /* Check for room before writing, because on XFS a write that fails for lack of space first flushes the
     * whole filesystem. */
    int r = quota_read(store_fd, &room);
    if (r >= 0 && entries_bytes(entries) > room.free_bytes)
        r = -ENOSPC;
    if (r >= 0)
        r = transit_create(store_fd, &batch->transit);

    for (size_t i = 0; i < entries->count && r >= 0; i++)
        if (is_saved_file(&entries->items[i]))
            r = copy_file(&entries->items[i], dir_fd, prefix, batch->transit.fd);
    for (size_t i = 0; i < entries->count && r >= 0; i++)
        if (is_saved_file(&entries->items[i]))
            r = sync_copy(&entries->items[i], batch->transit.fd);

    if (r == -ENOSPC || r == -EDQUOT)
        return refuse(err, -ENOSPC,
                      "the host's artifact store has no room for %s more; delete runs that are done",
                      format_bytes(entries_bytes(entries)).text);
    return r < 0 ? fail(err, r, "copy what the sandbox wrote") : 0;
}

void batch_done(Batch *batch) {
    entries_done(&batch->entries);
    transit_done(&batch->transit);
}
