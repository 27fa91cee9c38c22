#include "shared/store/flush.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/tree.h"

static bool has_ordered_journal(int fd) {
    struct statfs fs;
    return fstatfs(fd, &fs) == 0 && (fs.f_type == XFS_SUPER_MAGIC || fs.f_type == EXT4_SUPER_MAGIC);
}

void flush_start(int fd) {
    (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int flush_open_file(int fd, bool is_ordered) {
    unsigned write_and_wait =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    return (is_ordered ? sync_file_range(fd, 0, 0, write_and_wait) : fsync(fd)) < 0 ? -errno : 0;
}

int flush_file(int fd) {
    return flush_open_file(fd, has_ordered_journal(fd));
}

static int flush_at(int dir_fd, const char *path, bool is_ordered) {
    autoclose int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : flush_open_file(fd, is_ordered);
}

int flush_folder(int dir_fd, const char *path) {
    return has_ordered_journal(dir_fd) ? 0 : flush_at(dir_fd, path, false);
}

typedef struct Flushing {
    bool is_ordered;
    const Waiter *waiter;
} Flushing;

static int flush_entry(const TreeEntry *entry, void *context) {
    const Flushing *f = context;
    bool has_data = S_ISREG(entry->st.st_mode) && entry->st.st_size > 0;

    int r = has_data || !f->is_ordered ? flush_at(entry->dir_fd, entry->name, f->is_ordered) : 0;
    return r < 0 ? r : waiter_check(f->waiter);
}

int flush_tree(int dir_fd, const Waiter *waiter) {
    int r = tree_walk(dir_fd, flush_entry, &(Flushing){ has_ordered_journal(dir_fd), waiter });
    return r < 0 ? r : flush_folder(dir_fd, ".");
}
