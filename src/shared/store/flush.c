#include "shared/store/flush.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/tree.h"
#include "shared/store/parallel.h"

static bool has_ordered_journal(int fd) {
    struct statfs fs;
    return fstatfs(fd, &fs) == 0 && (fs.f_type == XFS_SUPER_MAGIC || fs.f_type == EXT4_SUPER_MAGIC);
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
    int dir_fd;
    const Strv *paths;
    bool is_ordered, only_starts;
} Flushing;

static int flush_piece(void *context, size_t first, size_t end) {
    const Flushing *f = context;
    int r = 0;

    for (size_t i = first; i < end && r >= 0; i++) {
        autoclose int fd = open_beneath(f->dir_fd, f->paths->items[i], O_RDONLY, 0);
        if (fd >= 0 && f->only_starts)
            (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        else
            r = fd < 0 ? fd : flush_open_file(fd, f->is_ordered);
    }
    return r;
}

static int flush_if_folder(const TreeEntry *entry, UNUSED void *context) {
    return S_ISDIR(entry->st.st_mode) ? flush_at(entry->dir_fd, entry->name, false) : TREE_CONTINUE;
}

int flush_tree(int dir_fd, const Strv *files, const Waiter *waiter) {
    bool is_ordered = has_ordered_journal(dir_fd);

    int r = parallel_for(files->count, flush_piece, &(Flushing){ dir_fd, files, is_ordered, true }, waiter);
    if (r >= 0)
        r = parallel_for(files->count, flush_piece, &(Flushing){ dir_fd, files, is_ordered, false }, waiter);
    if (r >= 0 && !is_ordered)
        r = tree_walk(dir_fd, flush_if_folder, NULL);
    return r < 0 ? r : flush_folder(dir_fd, ".");
}
