#include "shared/store/checkout.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "shared/host/stamps.h"
#include "shared/protocol/names.h"
#include "shared/store/copy.h"
#include "shared/store/parallel.h"

/* A tick lasts 10 ms at most. If none comes, someone has set the clock back. */
#define TICK_WAIT_USEC (100 * USEC_PER_MSEC)
#define TICK_POLL_USEC 250

static int compare_inodes(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *) a, y = *(const uint64_t *) b;
    return (x > y) - (x < y);
}

Inodes inodes_sorted_copy(const Inodes *inodes) {
    Inodes copy = { 0 };

    for (size_t i = 0; i < inodes->count; i++)
        *ARRAY_PUSH(copy.items, copy.count) = inodes->items[i];
    if (copy.count > 1)
        qsort(copy.items, copy.count, sizeof *copy.items, compare_inodes);
    return copy;
}

CopyStamp copy_stamp_of(const struct stat *st) {
    return (CopyStamp){ st->st_ino, stamp_of(st).changed_nsec, st->st_atim };
}

/* Adds the folders that a selection needs and that are not selected themselves. Those that the previous
 * selection needed too have been added already. */
static void add_folders_for(const char *selection, const char *previous, const Run *run,
                            const Entries *selected, Entries *folders) {
    for (const char *slash = selection; (slash = strchr(slash + 1, '/'));) {
        size_t length = (size_t) (slash - selection);
        autofree char *path = xmemdup0(selection, length);
        Entry folder;

        if (strncmp(selection, previous, length + 1) == 0 || entries_find(selected, path))
            continue;
        bool is_stored = index_find(&run->index, path, &folder);
        if (!is_stored)
            folder = entry_of_new_folder(path);
        entries_add(folders, &folder)->role = is_stored ? ROLE_PARENT : ROLE_MISSING;
    }
}

int checkout_select(Checkout *c, const Run *run, const Strv *selections, Missing missing,
                    uint64_t max_entries, Error *err) {
    autodone(entries) Entries folders = { 0 };
    autodone(strv) Strv sorted = { 0 };

    int r = run_select(run, selections, missing, &c->entries, err);
    if (r < 0)
        return r;

    STRV_FOREACH (selection, selections)
        strv_add(&sorted, selection);
    strv_sort(&sorted);
    for (size_t i = 0; i < sorted.count && folders.count <= max_entries; i++)
        add_folders_for(sorted.items[i], i > 0 ? sorted.items[i - 1] : "", run, &c->entries, &folders);
    ENTRIES_FOREACH (folder, &folders)
        entries_add(&c->entries, folder);
    if (folders.count > 0)
        entries_sort(&c->entries);
    return 0;
}

static int set_time(int dir_fd, const Entry *entry) {
    const struct timespec times[] = { entry->modified, entry->modified };
    return utimensat(dir_fd, path_basename(entry->path), times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int copy_stored_file(const Run *run, Entry *entry, int dir_fd) {
    autoclose int from_fd = run_open_entry(run, entry);
    autoclose int fd =
        from_fd < 0 ? from_fd : copy_file(entry, from_fd, dir_fd, entry->mode & MODE_KEPT_BITS);
    struct stat st;

    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return -errno;
    entry->copy = copy_stamp_of(&st);
    return 0;
}

typedef struct Filling {
    const Checkout *checkout;
    const Run *run;
    int dir_fd;
} Filling;

static int fill_piece(void *context, size_t first, size_t end) {
    const Filling *f = context;
    autodone(open_folder) OpenFolder current = OPEN_FOLDER_BELOW(f->dir_fd);
    int r = 0;

    for (size_t i = first; i < end && r >= 0; i++) {
        Entry *entry = &f->checkout->entries.items[i];
        if (S_ISDIR(entry->mode))
            continue;
        int dir_fd = open_folder_of(&current, entry->path);
        if (dir_fd < 0)
            return dir_fd;
        if (S_ISLNK(entry->mode))
            r = symlinkat(entry->target, dir_fd, path_basename(entry->path)) < 0 ? -errno
                                                                                 : set_time(dir_fd, entry);
        else
            r = copy_stored_file(f->run, entry, dir_fd);
    }
    return r;
}

static int make_folder(const Entry *entry, OpenFolder *current) {
    int dir_fd = open_folder_of(current, entry->path);
    return dir_fd < 0 ? dir_fd : mkdirat(dir_fd, path_basename(entry->path), 0700) < 0 ? -errno : 0;
}

/* A folder gets its mode and its time last, since filling it needs the right to write and moves its time. */
static int finish_folder(const Entry *entry, OpenFolder *current) {
    int dir_fd = open_folder_of(current, entry->path);
    if (dir_fd < 0)
        return dir_fd;
    if (fchmodat(dir_fd, path_basename(entry->path), entry->mode & MODE_KEPT_BITS, 0) < 0)
        return -errno;
    return set_time(dir_fd, entry);
}

int checkout_copy(Checkout *c, const Run *run, int dir_fd, const Waiter *waiter, Error *err) {
    autodone(open_folder) OpenFolder current = OPEN_FOLDER_BELOW(dir_fd);
    const Entry *entries = c->entries.items;
    int r = 0;

    for (size_t i = 0; i < c->entries.count && r >= 0; i++)
        if (S_ISDIR(entries[i].mode) && (r = waiter_check(waiter)) >= 0)
            r = make_folder(&entries[i], &current);
    if (r >= 0)
        r = parallel_for(c->entries.count, fill_piece, &(Filling){ c, run, dir_fd }, waiter);
    for (size_t i = c->entries.count; i > 0 && r >= 0; i--)
        if (S_ISDIR(entries[i - 1].mode))
            r = finish_folder(&entries[i - 1], &current);
    return r >= 0 ? 0 : fail_unless_stopped(err, r, "copy the run's files into the workspace");
}

/* Reads the filesystem's own clock, by touching a folder. */
static int read_clock(int dir_fd, uint64_t *ret_nsec) {
    struct stat st;

    if (futimens(dir_fd, NULL) < 0 || fstat(dir_fd, &st) < 0)
        return -errno;
    *ret_nsec = stamp_of(&st).changed_nsec;
    return 0;
}

int checkout_seal(Checkout *c, int dir_fd, Error *err) {
    uint64_t deadline_usec = now_usec() + TICK_WAIT_USEC, copied_nsec = 0, now_nsec = 0;
    struct statfs fs;

    int r = fstatfs(dir_fd, &fs) < 0 ? -errno : read_clock(dir_fd, &copied_nsec);
    ENTRIES_FOREACH (entry, &c->entries)
        copied_nsec = max_u64(copied_nsec, entry->copy.changed_nsec);
    while (r >= 0 && (r = read_clock(dir_fd, &now_nsec)) >= 0 && now_nsec <= copied_nsec &&
           now_usec() < deadline_usec)
        usleep(TICK_POLL_USEC);
    if (r < 0)
        return fail(err, r, "read the workspace's clock");

    c->sealed_nsec = now_nsec > copied_nsec ? copied_nsec : 0;
    c->is_on_tmpfs = fs.f_type == TMPFS_MAGIC;
    return 0;
}

void checkout_done(Checkout *c) {
    entries_done(&c->entries);
    free(c->strays.items);
    *c = (Checkout){ 0 };
}

/* On tmpfs, a write through a shared mapping need not move ctime. Making the mapping moves atime, but only if
 * that was not past both mtime and ctime already. */
static bool may_have_been_mapped(const CopyStamp *then, const struct stat *st) {
    return compare_times(&st->st_atim, &then->accessed) != 0 ||
           (compare_times(&st->st_atim, &st->st_mtim) > 0 && compare_times(&st->st_atim, &st->st_ctim) > 0);
}

bool checkout_vouches_for(const Checkout *c, const Entry *entry, const struct stat *st) {
    const CopyStamp *then = &entry->copy, now = copy_stamp_of(st);

    return c->sealed_nsec > 0 && now.inode == then->inode && now.changed_nsec == then->changed_nsec &&
           !(c->is_on_tmpfs && may_have_been_mapped(then, st));
}

bool checkout_may_have_made(const Checkout *c, int dir_fd, const char *name) {
    struct statx st;

    if (c->sealed_nsec == 0 || statx(dir_fd, name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) < 0 ||
        !(st.stx_mask & STATX_BTIME))
        return true;
    return (uint64_t) st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec <= c->sealed_nsec;
}

bool checkout_has_stray(const Checkout *c, const struct stat *st) {
    uint64_t inode = st->st_ino;
    return c->strays.count > 0 &&
           bsearch(&inode, c->strays.items, c->strays.count, sizeof inode, compare_inodes);
}
