#include "inside/live/location.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

#define NEW_FOLDER_MODE 0755

int refuse_with(int status, const char *format, ...) {
    va_list args;

    va_start(args, format);
    (void) vdprintf(STDERR_FILENO, format, args);
    va_end(args);
    (void) dprintf(STDERR_FILENO, "\n");
    return status;
}

int complain_of(const char *action, const char *path) {
    int error = errno;

    switch (error) {
    case EACCES:
        return refuse_with(
            HANDLER_BAD_PATH,
            "cannot %s \"%.200s\", because its mode or a folder's forbids that; use chmod first", action,
            path);
    case ENOENT:
    case ELOOP:
    case EEXIST:
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
    case ENXIO:
    case ESTALE:
    case EAGAIN:
        return refuse_with(HANDLER_CHANGED,
                           "cannot %s \"%.200s\", because another step is changing it; try again", action,
                           path);
    default:
        return refuse_with(error == ENOSPC || error == EDQUOT || error == EFBIG ? HANDLER_NO_SPACE
                                                                                : HANDLER_BROKEN,
                           "%s \"%.200s\": %s", action, path, strerror(error));
    }
}

int refuse_link(const char *path) {
    return refuse_with(
        HANDLER_BAD_PATH,
        "\"%.200s\" is a link, which only a program in the session can follow; name what it leads to", path);
}

int refuse_missing(const char *path) {
    return refuse_with(HANDLER_NOT_FOUND, "the workspace has no \"%.200s\"", path);
}

int open_live(int dir_fd, const char *path, int flags) {
    struct open_how how = {
        .flags = (unsigned) (flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    return (int) syscall(SYS_openat2, dir_fd, *path ? path : ".", &how, sizeof how);
}

int64_t copy_bytes(int from_fd, int to_fd, uint64_t limit) {
    static char chunk[256 * KIB];
    uint64_t copied = 0;

    while (copied < limit) {
        ssize_t n = read(from_fd, chunk, min_u64(sizeof chunk, limit - copied));
        if (n <= 0)
            return n < 0 ? -1 : (int64_t) copied;
        for (ssize_t done = 0, written; done < n; done += written)
            if ((written = write(to_fd, chunk + done, (size_t) (n - done))) < 0)
                return -1;
        copied += (uint64_t) n;
    }
    return (int64_t) copied;
}

/* Returns a copy of the path up to the end of the next folder, which the next call overwrites. */
static char *next_folder(const Location *at) {
    static char folder[PATH_MAX];

    (void) snprintf(folder, sizeof folder, "%.*s", (int) (strchr(at->rest, '/') - at->path), at->path);
    return folder;
}

static int descend(Location *at, bool creates) {
    while (strchr(at->rest, '/')) {
        const char *folder = next_folder(at), *name = folder + (at->rest - at->path);

        if (creates && mkdirat(at->fd, name, NEW_FOLDER_MODE) == 0)
            at->made++;
        else if (creates && errno != EEXIST)
            return complain_of("create", folder);

        int fd = open_live(at->fd, name, O_PATH | O_DIRECTORY);
        if (fd < 0 && errno == ELOOP)
            return refuse_link(folder);
        if (fd < 0) {
            at->is_blocked = errno == ENOTDIR;
            return !creates && (errno == ENOENT || errno == ENOTDIR) ? HANDLER_OK
                                                                     : complain_of("enter", folder);
        }
        close_fd(&at->fd);
        at->fd = fd;
        at->rest += strlen(name) + 1;
    }
    if (fstatat(at->fd, at->rest, &at->st, AT_SYMLINK_NOFOLLOW) == 0)
        return HANDLER_OK;
    at->st.st_mode = 0;
    return errno == ENOENT ? HANDLER_OK : complain_of("look for", at->path);
}

int location_find(const char *path, Location *at) {
    *at = (Location){ .path = path, .fd = open_live(AT_FDCWD, "", O_PATH | O_DIRECTORY), .rest = path };
    return at->fd < 0 ? complain_of("look for", path) : descend(at, false);
}

int location_check_unblocked(const Location *at) {
    return at->is_blocked
               ? refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a file, and not a folder", next_folder(at))
               : HANDLER_OK;
}

int location_make(Location *at) {
    return descend(at, true);
}

void location_unmake(const Location *at) {
    char path[PATH_MAX];

    (void) snprintf(path, sizeof path, "%.*s", (int) (at->rest - at->path), at->path);
    for (unsigned i = 0; i < at->made; i++) {
        *strrchr(path, '/') = '\0';

        char *slash = strrchr(path, '/');
        if (slash)
            *slash = '\0';
        autoclose int parent_fd = open_live(AT_FDCWD, slash ? path : "", O_PATH | O_DIRECTORY);
        if (unlinkat(parent_fd, slash ? slash + 1 : path, AT_REMOVEDIR) < 0 || !slash)
            return;
        *slash = '/';
    }
}

void location_done(Location *at) {
    close_fd(&at->fd);
}

DraftName own_draft_name(void) {
    DraftName name;

    (void) snprintf(name.text, sizeof name.text, DRAFT_PREFIX "%d", getpid());
    return name;
}
