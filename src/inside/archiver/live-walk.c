#include "inside/archiver/live-walk.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "inside/archiver/drafts.h"
#include "inside/live/location.h"
#include "shared/artifact-path/artifact-path.h"

typedef struct Folder {
    const char *path; /* ends with a slash, unless it is empty */
    int fd;           /* is closed while the walk is below it, so that depth costs no descriptors */
    Strv names;
    /* The subfolders that have been met and not yet entered. "a.txt" sorts between "a" and "a/b", so a folder
     * waits for its turn. The last one's turn comes first. */
    Strv waiting;
} Folder;

static void folder_done(Folder *f) {
    close_fd(&f->fd);
    strv_done(&f->names);
    strv_done(&f->waiting);
}

static bool has_vanished(int error) {
    return error == ENOENT || error == ENOTDIR || error == ELOOP;
}

static int pass_over(const LiveWalk *w, const char *path) {
    return has_vanished(errno) || (errno == EACCES && w->skips_closed_folders) ? HANDLER_OK
                                                                               : complain_of("read", path);
}

static int meet(const LiveWalk *w, Folder *f, const char *name, const char *path) {
    bool is_wanted = strcmp(path, w->from) >= 0;
    char target[PATH_MAX] = "";

    if (!is_wanted && !startswith(w->from, path))
        return HANDLER_OK;
    if (artifact_path_fault(path) || artifact_path_is_reserved(path))
        return HANDLER_OK;
    if (f->fd < 0 && (f->fd = open_live(AT_FDCWD, f->path, O_PATH | O_DIRECTORY)) < 0)
        return pass_over(w, path);

    LiveEntry entry = { path, f->fd, name };
    if (fstatat(f->fd, name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_over(w, path);
    mode_t mode = entry.st.st_mode;
    if (S_ISDIR(mode))
        strv_addf(&f->waiting, "%s/", path);
    if (!is_wanted || !(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode)))
        return HANDLER_OK;
    if (S_ISLNK(mode) && readlinkat(f->fd, name, target, sizeof target - 1) < 0)
        return errno == EINVAL ? HANDLER_OK : pass_over(w, path);
    entry.target = S_ISLNK(mode) ? target : NULL;
    return w->visit(&entry, w->context);
}

static int walk_folder(const LiveWalk *w, const char *path);

/* Enters the waiting folders whose contents sort before the path, or all of them if that is NULL. */
static int enter_waiting(const LiveWalk *w, Folder *f, const char *path) { /* NOLINT(misc-no-recursion) */
    int status = HANDLER_OK;

    while (status == HANDLER_OK && f->waiting.count > 0 &&
           (!path || strcmp(f->waiting.items[f->waiting.count - 1], path) < 0)) {
        autofree char *next = move_ptr(&f->waiting.items[--f->waiting.count]);
        close_fd(&f->fd);
        if (strcmp(next, w->from) >= 0 || startswith(w->from, next))
            status = walk_folder(w, next);
    }
    return status;
}

/* A path has at most 1,024 bytes, which bounds the depth. */
static int walk_folder(const LiveWalk *w, const char *path) { /* NOLINT(misc-no-recursion) */
    autodone(folder) Folder f = { path, open_live(AT_FDCWD, path, O_RDONLY | O_DIRECTORY) };
    int status = HANDLER_OK;

    int r = f.fd < 0 ? -errno : dir_list(f.fd, &f.names);
    if (r < 0) {
        errno = -r;
        return pass_over(w, path);
    }
    drafts_sweep_listed(f.fd, &f.names);
    for (size_t i = 0; i < f.names.count && status == HANDLER_OK; i++) {
        autofree char *below = xasprintf("%s%s", path, f.names.items[i]);
        if (startswith(below, w->prefix) && (status = enter_waiting(w, &f, below)) == HANDLER_OK)
            status = meet(w, &f, f.names.items[i], below);
    }
    return status == HANDLER_OK ? enter_waiting(w, &f, NULL) : status;
}

int live_walk(const LiveWalk *walk) {
    const char *slash = strrchr(walk->prefix, '/');
    autofree char *top = xmemdup0(walk->prefix, slash ? (size_t) (slash - walk->prefix) : 0);
    autofree char *start = xasprintf("%s%s", top, slash ? "/" : "");

    if (slash && (artifact_path_fault(top) || artifact_path_is_reserved(top)))
        return HANDLER_OK;
    int status = walk_folder(walk, start);
    return status == WALK_DONE ? HANDLER_OK : status;
}
