#include "sandboxctl/folders/merge.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/log.h"
#include "sandboxctl/folders/link-check.h"
#include "sandboxctl/interrupt.h"
#include "shared/artifact-path/artifact-path.h"

/* A larger file has a temporary name until it is whole, so that not even SIGKILL leaves a part of it under
 * its own. */
#define IN_PLACE_MAX_BYTES (64 * KIB)
#define SKIPPED_NAMED_MAX 10

int merge_fail(const LocalMerge *m, const Node *node, int code, Error *err) {
    autofree char *whole = path_join(m->name, node->path);

    if (code == -ELOOP)
        return refuse(err, code, "%s lies behind a link, which is not followed", whole);
    return fail(err, code, "write %s", whole);
}

/* Opens a folder below the top, and creates what is missing of its path. */
static int open_folder(const LocalMerge *m, const char *path) {
    int fd = open_beneath(m->top_fd, *path ? path : ".", O_PATH | O_DIRECTORY, 0);
    if (fd != -ENOENT || !*path)
        return fd;

    const char *name = path_basename(path);
    autofree char *above = xmemdup0(path, name > path ? (size_t) (name - path) - 1 : 0);
    autoclose int above_fd = open_folder(m, above);
    if (above_fd < 0)
        return above_fd;
    if (mkdirat(above_fd, name, ACCESSPERMS) < 0 && errno != EEXIST)
        return -errno;
    return open_beneath(above_fd, name, O_PATH | O_DIRECTORY, 0);
}

static void close_open_folder(LocalMerge *m) {
    if (m->open_path)
        close_fd(&m->open_fd);
    free(move_ptr(&m->open_path));
}

/* Returns the descriptor of the folder that holds the node. The merge owns it. Every write begins here. */
static int enter_parent(LocalMerge *m, const Node *node, Error *err) {
    const char *fault = artifact_path_fault(node->path);
    if (fault)
        return refuse(err, -EBADMSG, "the download is not safe to write: \"%.300s\" %s", node->path, fault);

    const char *name = path_basename(node->path);
    size_t length = name > node->path ? (size_t) (name - node->path) - 1 : 0;
    if (m->open_path && strlen(m->open_path) == length && memcmp(m->open_path, node->path, length) == 0)
        return m->open_fd;

    autofree char *parent = xmemdup0(node->path, length);
    int fd = open_folder(m, parent);
    if (fd < 0)
        return merge_fail(m, node, fd, err);
    close_open_folder(m);
    m->open_path = move_ptr(&parent);
    return m->open_fd = fd;
}

/* The folder may have come read-only from an earlier download. If its mode cannot be changed, a write into it
 * will report that. */
static void make_writable(int dir_fd, const char *name, const struct stat *st) {
    if ((st->st_mode & S_IRWXU) != S_IRWXU)
        (void) !fchmodat(dir_fd, name, (st->st_mode & ALLPERMS) | S_IRWXU, AT_SYMLINK_NOFOLLOW);
}

static int add_top(LocalMerge *m, const Node *node) {
    struct stat st;

    if (m->sets_top && fstat(m->top_fd, &st) == 0) {
        make_writable(m->top_fd, ".", &st);
        nodes_add(&m->folders, node);
    }
    return 0;
}

static int add_folder(LocalMerge *m, int dir_fd, const Node *node, Error *err) {
    const char *name = path_basename(node->path);
    struct stat st;

    if (mkdirat(dir_fd, name, S_IRWXU) < 0) {
        if (errno != EEXIST || fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            return merge_fail(m, node, -errno, err);
        if (S_ISLNK(st.st_mode)) {
            autofree char *whole = path_join(m->name, node->path);
            log_notice("skipped the folder %s, because a link has its name", whole);
            return 0;
        }
        if (!S_ISDIR(st.st_mode))
            return merge_fail(m, node, -ENOTDIR, err);
        make_writable(dir_fd, name, &st);
    }
    nodes_add(&m->folders, node);
    return 0;
}

int merge_add(LocalMerge *m, const Node *node, Error *err) {
    if (S_ISDIR(node->mode) && !*node->path)
        return add_top(m, node);
    if (!S_ISDIR(node->mode) && !(S_ISLNK(node->mode) && node->target && *node->target))
        return refuse(err, -EBADMSG,
                      "the download is not safe to write: \"%.300s\" is no file, folder or symbolic link",
                      node->path);

    int dir_fd = enter_parent(m, node, err);
    if (dir_fd < 0)
        return dir_fd;
    if (S_ISDIR(node->mode))
        return add_folder(m, dir_fd, node, err);
    nodes_add(&m->links, node);
    return 0;
}

int merge_start_file(LocalMerge *m, const Node *node, Draft *draft, Error *err) {
    int dir_fd = enter_parent(m, node, err);
    if (dir_fd < 0)
        return dir_fd;

    const char *name = path_basename(node->path);
    int r = node->bytes <= IN_PLACE_MAX_BYTES ? draft_open_in_place(draft, dir_fd, name)
                                              : draft_open(draft, dir_fd, name);
    return r < 0 ? merge_fail(m, node, r, err) : 0;
}

int merge_commit_file(const LocalMerge *m, const Node *node, Draft *draft, Error *err) {
    int r = draft_commit(draft, node);
    return r < 0 ? merge_fail(m, node, r, err) : 0;
}

static int replace_with_link(int dir_fd, const char *name, const char *target) {
    autofree char *temporary_name = draft_new_name();

    if (symlinkat(target, dir_fd, temporary_name) < 0)
        return -errno;
    int r = renameat(dir_fd, temporary_name, dir_fd, name) < 0 ? -errno : 0;
    if (r < 0)
        (void) unlinkat(dir_fd, temporary_name, 0);
    return r;
}

static int create_link(LocalMerge *m, const Node *link, Error *err) {
    int dir_fd = enter_parent(m, link, err);
    if (dir_fd < 0)
        return dir_fd;

    const char *name = path_basename(link->path);
    int r = symlinkat(link->target, dir_fd, name) < 0 ? -errno : 0;
    if (r == -EEXIST)
        r = replace_with_link(dir_fd, name, link->target);
    if (r < 0)
        return merge_fail(m, link, r, err);
    /* A failure is ignored, because not every filesystem keeps the time of a link. */
    (void) utimensat(dir_fd, name, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, link->modified },
                     AT_SYMLINK_NOFOLLOW);
    return 0;
}

int merge_finish(LocalMerge *m, Error *err) {
    autodone(interrupts) Interrupts interrupts = { 0 };
    size_t skipped = 0;

    /* Ctrl-C must not leave a link under its temporary name. */
    int r = interrupts_catch(&interrupts);
    if (r < 0)
        return fail(err, r, "catch Ctrl-C");

    /* With two links of one name, a third could be checked against the one and then lead through the other.
     */
    nodes_sort(&m->links);
    for (size_t i = 1; i < m->links.count; i++)
        if (streq(m->links.items[i - 1].path, m->links.items[i].path))
            return refuse(err, -EBADMSG, "the download is not safe to write: it has two links \"%.300s\"",
                          m->links.items[i].path);

    for (size_t i = 0; i < m->links.count && r >= 0; i++) {
        const Node *link = &m->links.items[i];

        if (interrupts_count() > 0)
            r = refuse(err, -EINTR, "interrupted");
        else if (m->keeps_links || !link_may_lead_out(m->top_fd, &m->links, link))
            r = create_link(m, link, err);
        else if (skipped++ < SKIPPED_NAMED_MAX)
            log_notice("skipped the link %.300s -> %.300s, which may lead out of %s; --keep-links creates it",
                       link->path, link->target, m->name);
    }
    if (skipped > SKIPPED_NAMED_MAX)
        log_notice("skipped %zu more such links", skipped - SKIPPED_NAMED_MAX);
    return r;
}

void merge_done(LocalMerge *m) {
    /* The deepest folders come first, because the mode of one above them may shut us out. */
    nodes_sort(&m->folders);
    for (size_t i = m->folders.count; i-- > 0;) {
        const Node *folder = &m->folders.items[i];
        autoclose int fd =
            open_beneath(m->top_fd, *folder->path ? folder->path : ".", O_RDONLY | O_DIRECTORY, 0);
        if (fd >= 0)
            node_apply(folder, fd);
    }
    close_open_folder(m);
    nodes_done(&m->folders);
    nodes_done(&m->links);
}
