#include "base/tree.h"

#include "base/alloc.h"
#include "base/fs.h"

typedef struct Level {
    Strv names;
    size_t next;
    size_t path_length;
    dev_t device;
    ino_t inode;
    mode_t mode_to_restore; /* 0 for none, and otherwise with the type */
} Level;

/* A position in a tree. Only the current directory is open. To go back up we open "..", and check by its
 * inode that it is the directory that we came from. */
typedef struct Cursor {
    int fd;
    Level *levels;
    size_t depth;
    Buf path;
} Cursor;

static void cursor_done(Cursor *c) {
    while (c->depth > 0)
        strv_done(&c->levels[--c->depth].names);
    free(c->levels);
    buf_done(&c->path);
    close_fd(&c->fd);
}

static int cursor_enter(Cursor *c, int dir_fd, const char *name) {
    struct stat st;
    if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISDIR(st.st_mode))
        return -ENOTDIR;
    if ((st.st_mode & S_IRWXU) != S_IRWXU && fchmodat(dir_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (c->depth > 0 && st.st_dev != c->levels[0].device)
        return -EXDEV;

    int fd = open_beneath(dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    close_fd(&c->fd);
    c->fd = fd;

    Level *level = ARRAY_PUSH(c->levels, c->depth);
    *level = (Level){ .path_length = c->path.length, .device = st.st_dev, .inode = st.st_ino };
    return dir_list(fd, &level->names);
}

static int cursor_leave(Cursor *c) {
    mode_t mode = c->levels[--c->depth].mode_to_restore;

    strv_done(&c->levels[c->depth].names);
    if (c->depth == 0)
        return 0;

    const Level *parent = &c->levels[c->depth - 1];
    int fd = dir_open_at(c->fd, "..");
    if (fd < 0)
        return fd;
    autoclose int left_fd = c->fd;
    c->fd = fd;

    struct stat st;
    if ((mode != 0 && fchmod(left_fd, mode & ~(mode_t) S_IFMT) < 0) || fstat(fd, &st) < 0)
        return -errno;
    return st.st_dev == parent->device && st.st_ino == parent->inode ? 0 : -ESTALE;
}

static int walk_entry(Cursor *c, Level *level, TreeVisitor visit, void *context) {
    TreeEntry entry = { .dir_fd = c->fd, .name = level->names.items[level->next++] };

    buf_truncate(&c->path, level->path_length);
    buf_printf(&c->path, "%s%s", c->depth > 1 ? "/" : "", entry.name);
    entry.path = c->path.data;
    if (fstatat(c->fd, entry.name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    int r = visit(&entry, context);
    if (r < 0 || r == TREE_SKIP || !S_ISDIR(entry.st.st_mode))
        return r;

    size_t depth = c->depth;
    bool must_restore = r == TREE_KEEP_MODE && (entry.st.st_mode & S_IRWXU) != S_IRWXU;
    r = cursor_enter(c, c->fd, entry.name);
    if (must_restore && c->depth > depth)
        c->levels[depth].mode_to_restore = entry.st.st_mode;
    return r;
}

/* The top directory's mode is repaired through its descriptor, because with mode 000 even "." cannot be
 * looked up in it. */
static int cursor_start(Cursor *c, int dir_fd) {
    struct stat st;
    if (fstat(dir_fd, &st) < 0 || ((st.st_mode & S_IRWXU) != S_IRWXU && fchmod(dir_fd, S_IRWXU) < 0))
        return -errno;
    return cursor_enter(c, dir_fd, ".");
}

int tree_walk(int dir_fd, TreeVisitor visit, void *context) {
    autodone(cursor) Cursor c = { .fd = -1 };
    int r = cursor_start(&c, dir_fd);

    while (r >= 0 && c.depth > 0) {
        Level *level = &c.levels[c.depth - 1];
        r = level->next < level->names.count ? walk_entry(&c, level, visit, context) : cursor_leave(&c);
    }
    while (c.depth > 0 && r != -ESTALE && cursor_leave(&c) >= 0)
        continue;
    return r < 0 ? r : 0;
}

/* Returns 1 for a directory that must be emptied first. */
static int remove_entry(int dir_fd, const char *name) {
    if (unlinkat(dir_fd, name, 0) == 0 || (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0))
        return 0;
    if (errno == ENOTEMPTY || errno == EEXIST)
        return 1;
    return errno == ENOENT ? 0 : -errno;
}

static int cursor_clear(Cursor *c) {
    for (bool emptied = false;;) {
        Level *level = &c->levels[c->depth - 1];
        int r;

        if (level->next == level->names.count) {
            r = cursor_leave(c);
            if (r < 0 || c->depth == 0)
                return r;
            emptied = true;
            continue;
        }

        const char *name = level->names.items[level->next];
        r = remove_entry(c->fd, name);
        if (r == 0)
            level->next++;
        else if (r > 0)
            r = emptied ? -ENOTEMPTY : cursor_enter(c, c->fd, name);
        if (r < 0)
            return r;
        emptied = false;
    }
}

int tree_clear(int dir_fd) {
    autodone(cursor) Cursor c = { .fd = -1 };
    int r = cursor_start(&c, dir_fd);
    return r < 0 ? r : cursor_clear(&c);
}

int tree_remove_at(int dir_fd, const char *name) {
    int r = remove_entry(dir_fd, name);
    if (r <= 0)
        return r;

    autodone(cursor) Cursor c = { .fd = -1 };
    r = cursor_enter(&c, dir_fd, name);
    if (r >= 0)
        r = cursor_clear(&c);
    if (r >= 0)
        r = remove_entry(dir_fd, name);
    return r > 0 ? -ENOTEMPTY : r;
}
