/* The handlers that read and write one file in a session's live workspace. */
#include <stdio.h>

#include "inside/live/location.h"
#include "inside/shell/handlers.h"
#include "shared/artifact-path/artifact-path.h"

#define NEW_FILE_MODE 0644

static int find(const Job *job, Location *at) {
    return chdir(job->directory) < 0 ? complain_of("enter", job->directory)
                                     : location_find(job->arguments[0], at);
}

static int check_readable(const char *path, mode_t mode) {
    if (mode == 0)
        return refuse_missing(path);
    if (S_ISLNK(mode))
        return refuse_link(path);
    if (S_ISDIR(mode))
        return refuse_with(HANDLER_BAD_PATH,
                           "\"%.200s\" is a folder; name a file in it, or read it as a tree", path);
    return S_ISREG(mode)
               ? HANDLER_OK
               : refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a FIFO or a socket, and not a file", path);
}

int handle_live_read(const Job *job) {
    const char *path = job->arguments[0];
    autodone(location) Location at = LOCATION_CLOSED;
    struct stat st;

    int status = find(job, &at);
    if (status != HANDLER_OK || (status = check_readable(path, at.st.st_mode)) != HANDLER_OK)
        return status;
    autoclose int fd = open_live(at.fd, at.rest, O_RDONLY);
    if (fd < 0 || fstat(fd, &st) < 0)
        return complain_of("read", path);
    if ((status = check_readable(path, st.st_mode)) != HANDLER_OK)
        return status;

    ReadExtent extent = { .total_bytes = (uint64_t) st.st_size };
    uint64_t offset = min_u64(strtoull(job->arguments[1], NULL, 10), extent.total_bytes);
    extent.bytes = min_u64(extent.total_bytes - offset, strtoull(job->arguments[2], NULL, 10));
    if (write(FD_REPORT, &extent, sizeof extent) != sizeof extent || lseek(fd, (off_t) offset, SEEK_SET) < 0)
        return complain_of("read", path);

    int64_t copied =
        copy_bytes(fd, streq(job->arguments[3], TO_PIPE) ? STDOUT_FILENO : FD_REPORT, extent.bytes);
    if (copied >= 0 && (uint64_t) copied < extent.bytes)
        errno = ESTALE;
    return (uint64_t) copied == extent.bytes ? HANDLER_OK : complain_of("read", path);
}

static int check_writable(const Location *at) {
    return S_ISDIR(at->st.st_mode)
               ? refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a folder; delete it first", at->path)
               : location_check_unblocked(at);
}

/* The file has no name until it is whole, so it vanishes with a handler that is killed. */
static int fill_nameless(int dir_fd, int from_fd) {
    autoclose int fd = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 || copy_bytes(from_fd, fd, UINT64_MAX) < 0 ? -1 : move_fd(&fd);
}

static int set_attributes(int fd, const Job *job, mode_t old_mode) {
    const char *mode = job->arguments[1], *modified = job->arguments[2];
    uint64_t ms = strtoull(modified, NULL, 10);
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
                                      { (time_t) (ms / 1000), (long) (ms % 1000 * 1000000) } };

    if (!streq(modified, ARGUMENT_ABSENT) && futimens(fd, times) < 0)
        return -1;
    return fchmod(fd, !streq(mode, ARGUMENT_ABSENT) ? (mode_t) strtoul(mode, NULL, 8)
                      : S_ISREG(old_mode)           ? old_mode & MODE_KEPT_BITS
                                                    : NEW_FILE_MODE);
}

/* linkat() cannot replace a name, so a file that takes another's place is a draft for a moment. */
static int put_in_place(int fd, const Job *job, const Location *at) {
    DraftName draft = own_draft_name();
    char source[32];

    (void) snprintf(source, sizeof source, "/proc/self/fd/%d", fd);
    if (set_attributes(fd, job, at->st.st_mode) < 0)
        return -1;
    if (at->st.st_mode == 0) {
        int r = linkat(AT_FDCWD, source, at->fd, at->rest, AT_SYMLINK_FOLLOW);
        if (r == 0 || errno != EEXIST)
            return r;
    }
    if (linkat(AT_FDCWD, source, at->fd, draft.text, AT_SYMLINK_FOLLOW) < 0)
        return -1;
    if (renameat(at->fd, draft.text, at->fd, at->rest) == 0)
        return 0;

    int error = errno;
    (void) unlinkat(at->fd, draft.text, 0);
    errno = error;
    return -1;
}

static int commit(int fd, const Job *job, const Location *at) {
    if (put_in_place(fd, job, at) == 0)
        return HANDLER_OK;

    /* The first version of Landlock lets no file move to another folder, even a new one. */
    autoclose int copy_fd = errno != EXDEV || lseek(fd, 0, SEEK_SET) < 0 ? -1 : fill_nameless(at->fd, fd);
    return copy_fd >= 0 && put_in_place(copy_fd, job, at) == 0 ? HANDLER_OK : complain_of("write", at->path);
}

int handle_live_write(const Job *job) {
    autodone(location) Location before = LOCATION_CLOSED, at = LOCATION_CLOSED;

    int status = find(job, &before);
    if (status != HANDLER_OK || (status = check_writable(&before)) != HANDLER_OK)
        return status;
    autoclose int fd = fill_nameless(before.fd, STDIN_FILENO);
    if (fd < 0)
        return complain_of("write", before.path);

    /* The upload may have taken long, so the path is looked up again. */
    if ((status = location_find(before.path, &at)) == HANDLER_OK &&
        (status = check_writable(&at)) == HANDLER_OK && (status = location_make(&at)) == HANDLER_OK)
        status = commit(fd, job, &at);
    if (status != HANDLER_OK)
        location_unmake(&at);
    return status;
}
