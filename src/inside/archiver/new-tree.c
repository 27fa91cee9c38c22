#include "inside/archiver/new-tree.h"

#include <search.h>

#include "base/alloc.h"
#include "base/fs.h"

/* The mode of a folder that the archive has no entry for. */
#define DEFAULT_FOLDER_MODE 0755

typedef struct PendingFolder {
    char *path;
    mode_t mode;
    struct timespec modified;
} PendingFolder;

/* This is the reverse of the paths' order, so a folder comes after everything in it. */
static int compare_pending(const void *a, const void *b) {
    return strcmp(((const PendingFolder *) b)->path, ((const PendingFolder *) a)->path);
}

static void pending_free(void *pending) {
    free(((PendingFolder *) pending)->path);
    free(pending);
}

static void forget_pending(NewTree *t, const char *path) {
    PendingFolder **found = tfind(&(PendingFolder){ (char *) path }, &t->pending_folders, compare_pending);
    if (!found)
        return;

    PendingFolder *pending = *found;
    tdelete(pending, &t->pending_folders, compare_pending);
    pending_free(pending);
}

int new_tree_open(NewTree *t, int dir_fd, const char *folder, Error *err) {
    t->fd = dir_make_at(dir_fd, *folder ? folder : ".", DEFAULT_FOLDER_MODE);
    return t->fd < 0 ? fail(err, t->fd, "create the folder") : 0;
}

static int open_folder(int dir_fd, const char *path) {
    return open_beneath(dir_fd, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
}

/* Opens a folder part by part, and creates the parts that are missing. */
static int make_folders(NewTree *t, const char *path, Error *err) {
    autofree char *so_far = xstrdup(path);
    autoclose int fd = open_folder(t->fd, "");

    for (char *part = so_far, *end; fd >= 0 && part; part = end ? end + 1 : NULL) {
        end = strchr(part, '/');
        if (end)
            *end = '\0';
        if (mkdirat(fd, part, DEFAULT_FOLDER_MODE) == 0)
            t->folders++;
        else if (errno != EEXIST)
            return fail(err, -errno, "create its folder");

        autoclose int above_fd = move_fd(&fd);
        fd = open_folder(above_fd, part);
        if (fd == -ELOOP)
            return refuse(err, FAULT_BAD_PATH, "it would be written through the link \"%.200s\"", so_far);
        if (fd == -ENOTDIR)
            return refuse(err, FAULT_BAD_PATH, "it would be written below the file \"%.200s\"", so_far);
        if (end)
            *end = '/';
    }
    return fd < 0 ? fail(err, fd, "open its folder") : move_fd(&fd);
}

/* Makes parent_fd the folder that holds the path. */
static int enter_parent(NewTree *t, const char *path, Error *err) {
    autofree char *parent = path_dirname(path);

    if (streq(parent, t->parent_path))
        return 0;
    int fd = open_folder(t->fd, parent);
    if (fd < 0)
        fd = make_folders(t, parent, err);
    if (fd < 0)
        return fd;

    close_fd(&t->parent_fd);
    free(t->parent_path);
    t->parent_fd = fd;
    t->parent_path = move_ptr(&parent);
    return 0;
}

/* Removes what an earlier entry left at the path, whose parent has been entered. */
static int remove_earlier(NewTree *t, const char *path, Error *err) {
    const char *name = path_basename(path);
    struct stat st;

    if (fstatat(t->parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        unlinkat(t->parent_fd, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) < 0)
        return errno == ENOTEMPTY
                   ? refuse(err, FAULT_BAD_PATH, "it would replace a folder that holds earlier entries")
                   : fail(err, -errno, "replace the earlier entry of that name");

    if (S_ISDIR(st.st_mode)) {
        forget_pending(t, path);
        t->folders--;
    } else if (S_ISLNK(st.st_mode))
        t->links--;
    else {
        t->files--;
        t->bytes -= (uint64_t) st.st_size;
    }
    return 0;
}

/* Returns a descriptor for a file, and 0 for a folder or a link. None of the three calls follows a link. */
static int create_at(int dir_fd, const char *name, mode_t mode, const char *target) {
    int r = S_ISDIR(mode)   ? mkdirat(dir_fd, name, DEFAULT_FOLDER_MODE)
            : S_ISLNK(mode) ? symlinkat(target, dir_fd, name)
                            : openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & ALLPERMS);
    return r < 0 ? -errno : r;
}

static int create(NewTree *t, const char *path, mode_t mode, const char *target, Error *err) {
    const char *name = path_basename(path);
    struct stat st;

    int r = enter_parent(t, path, err);
    if (r < 0)
        return r;
    r = create_at(t->parent_fd, name, mode, target);
    if (r == -EEXIST) {
        if (S_ISDIR(mode) && fstatat(t->parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(st.st_mode))
            return 0;
        r = remove_earlier(t, path, err);
        if (r < 0)
            return r;
        r = create_at(t->parent_fd, name, mode, target);
    }
    if (r == -ENAMETOOLONG && target)
        return refuse(err, FAULT_BAD_PATH, "it is a link whose target is too long to keep");
    if (r < 0)
        return fail(err, r, "create it");

    t->folders += S_ISDIR(mode);
    t->links += S_ISLNK(mode);
    t->files += S_ISREG(mode);
    return r;
}

int new_tree_add_folder(NewTree *t, const char *path, mode_t mode, struct timespec modified, Error *err) {
    int r = *path ? create(t, path, S_IFDIR, NULL, err) : 0;
    if (r < 0)
        return r;

    forget_pending(t, path);
    PendingFolder *pending = new0(PendingFolder);
    *pending = (PendingFolder){ xstrdup(path), mode, modified };
    if (!tsearch(pending, &t->pending_folders, compare_pending))
        abort();
    return 0;
}

int new_tree_add_link(NewTree *t, const char *path, const char *target, struct timespec modified,
                      Error *err) {
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, modified };

    if (!*target)
        return refuse(err, FAULT_BAD_ARCHIVE, "it is a link with no target");
    int r = create(t, path, S_IFLNK, target, err);
    if (r >= 0 && utimensat(t->parent_fd, path_basename(path), times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(err, -errno, "set its time");
    return r;
}

int new_tree_add_file(NewTree *t, const char *path, mode_t mode, uint64_t bytes, Error *err) {
    int fd = create(t, path, S_IFREG | mode, NULL, err);
    if (fd >= 0)
        t->bytes += bytes;
    return fd;
}

int new_tree_find_original(const NewTree *t, const char *path, struct stat *ret, Error *err) {
    autofree char *parent = path_dirname(path);
    autoclose int fd = open_folder(t->fd, parent);

    if (fd == -ELOOP)
        return refuse(err, FAULT_BAD_PATH, "it is a hard link that leads through a link, to \"%.200s\"",
                      path);
    if (fd < 0 || fstatat(fd, path_basename(path), ret, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(ret->st_mode))
        return refuse(err, FAULT_BAD_ARCHIVE,
                      "it is a hard link to \"%.200s\", which is not an earlier file of the archive", path);
    return move_fd(&fd);
}

typedef struct Finishing {
    int fd;
    int code; /* of the first failure */
} Finishing;

static void finish_folder(const void *node, VISIT visit, void *context) {
    const PendingFolder *pending = *(PendingFolder *const *) node;
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, pending->modified };
    Finishing *f = context;

    /* twalk_r() calls these two visits of a node in the tree's order. */
    if ((visit != postorder && visit != leaf) || f->code < 0)
        return;
    autoclose int fd = open_folder(f->fd, pending->path);
    if (fd < 0)
        f->code = fd;
    else if (futimens(fd, times) < 0 || fchmod(fd, pending->mode) < 0)
        f->code = -errno;
}

int new_tree_finish(NewTree *t, Error *err) {
    Finishing f = { t->fd, 0 };

    twalk_r(t->pending_folders, finish_folder, &f);
    return f.code < 0 ? fail(err, f.code, "set a folder's mode and time") : 0;
}

void new_tree_done(NewTree *t) {
    tdestroy(t->pending_folders, pending_free);
    free(t->parent_path);
    close_fd(&t->parent_fd);
    close_fd(&t->fd);
}
