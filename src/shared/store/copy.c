#include "shared/store/copy.h"

#include <pthread.h>

#include "base/fd.h"
#include "base/fs.h"

/* Up to this size, a file passes through our memory, where it can be hashed on the way. Sharing its blocks
 * would cost more than that, since XFS first writes the source to disk. */
#define SMALL_FILE_BYTES (64 * KIB)

/* The bits that the supervisor's umask takes from a new file. */
#define MASKED_PERMISSIONS 022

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

/* chmod follows links, but the sandbox is dead, so nothing can have replaced the file with a link since it
 * was listed. The mode is put back for the file's other hard links. */
static int open_unreadable(int dir_fd, const char *name, mode_t mode) {
    if (fchmodat(dir_fd, name, S_IRUSR, 0) < 0)
        return -errno;

    autoclose int fd = open_beneath(dir_fd, name, O_RDONLY, 0);
    return fd < 0 ? fd : fchmod(fd, mode & MODE_KEPT_BITS) < 0 ? -errno : move_fd(&fd);
}

int open_written(int dir_fd, const char *name, mode_t mode) {
    static pthread_mutex_t changing_modes = PTHREAD_MUTEX_INITIALIZER; /* Two threads may meet one file. */

    int fd = open_beneath(dir_fd, name, O_RDONLY, 0);
    if (fd != -EACCES)
        return fd;
    pthread_mutex_lock(&changing_modes);
    fd = open_unreadable(dir_fd, name, mode);
    pthread_mutex_unlock(&changing_modes);
    return fd;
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
