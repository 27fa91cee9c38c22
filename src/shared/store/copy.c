#include "shared/store/copy.h"

#include <pthread.h>
#include <signal.h>

#include "base/fd.h"
#include "base/fs.h"
#include "shared/store/checkout.h"

/* Up to this size, a file passes through our memory, where it can be hashed on the way. Sharing its blocks
 * would cost more than that, since XFS first writes the source to disk. */
#define SMALL_FILE_BYTES (64 * KIB)

/* The bits that the supervisor's umask takes from a new file. */
#define MASKED_PERMISSIONS 022

/* Without O_NONBLOCK, a lease that a frozen process holds would make the open wait. */
#define READ_WRITTEN (O_RDONLY | O_NOATIME | O_NONBLOCK)

int open_folder_of(OpenFolder *current, const char *path) {
    autofree char *folder = path_dirname(path);

    if (current->fd < 0 || !streq(folder, current->folder)) {
        open_folder_done(current);
        current->fd = open_beneath(current->top_fd, folder, O_PATH | O_DIRECTORY, 0);
        current->folder = move_ptr(&folder);
    }
    return current->fd;
}

void open_folder_done(OpenFolder *current) {
    close_fd(&current->fd);
    free(move_ptr(&current->folder));
}

/* The mode is put back at once. On the development backend a step can wake itself during a save, and replace
 * the file with a link between these calls, so none of them follows one. */
static int open_unreadable(int dir_fd, const char *name) {
    struct stat st;

    if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode))
        return -ESTALE;
    if (fchmodat(dir_fd, name, S_IRUSR, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    autoclose int fd = open_beneath(dir_fd, name, READ_WRITTEN, 0);
    return fchmodat(dir_fd, name, st.st_mode & ~(mode_t) S_IFMT, AT_SYMLINK_NOFOLLOW) < 0 ? -errno
                                                                                          : move_fd(&fd);
}

int open_written(int dir_fd, const char *name) {
    static pthread_mutex_t changing_modes = PTHREAD_MUTEX_INITIALIZER; /* Two threads may meet one file. */

    int fd = open_beneath(dir_fd, name, READ_WRITTEN, 0);
    if (fd != -EACCES)
        return fd;
    pthread_mutex_lock(&changing_modes);
    fd = open_unreadable(dir_fd, name);
    pthread_mutex_unlock(&changing_modes);
    return fd;
}

/* The kernel grants a read lease only on a file that nobody has open for writing, and a shared mapping that
 * can be written keeps its file open. Should anyone break the lease, we get a signal that is ignored. */
void stamp_written(Entry *entry, int fd) {
    struct stat st;

    entry->copy = fstat(fd, &st) < 0 ? (CopyStamp){ 0 } : copy_stamp_of(&st);
    entry->may_have_writer = fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0;
    (void) fcntl(fd, F_SETLEASE, F_UNLCK);
}

static int copy_content(Entry *entry, int from_fd, int to_fd) {
    char content[SMALL_FILE_BYTES];

    if (entry->bytes > sizeof content) {
        int r = file_copy(from_fd, to_fd, entry->bytes);
        return r < 0 || entry->hash.text[0] ? r : hash_fd(from_fd, &entry->hash);
    }

    ssize_t n = entry->bytes > 0 ? pread(from_fd, content, entry->bytes, 0) : 0;
    if (n != (ssize_t) entry->bytes)
        return n < 0 ? -errno : -EIO;
    if (!entry->hash.text[0])
        entry->hash = hash_bytes(content, entry->bytes);
    return fd_write_all(to_fd, content, entry->bytes);
}

int copy_file(Entry *entry, int from_fd, int dir_fd, mode_t permissions) {
    autoclose int fd =
        open_beneath(dir_fd, path_basename(entry->path), O_WRONLY | O_CREAT | O_EXCL, permissions);

    int r = fd < 0 ? fd : copy_content(entry, from_fd, fd);
    if (r < 0)
        return r;
    if ((permissions & MASKED_PERMISSIONS && fchmod(fd, permissions) < 0) ||
        futimens(fd, (struct timespec[]){ entry->modified, entry->modified }) < 0)
        return -errno;
    return move_fd(&fd);
}
