#include "sandboxctl/folders/draft.h"

#include <fcntl.h>
#include <stdio.h>

#include "shared/protocol/arguments.h"
#include "shared/protocol/names.h"

char *draft_new_name(void) {
    return id_generate(".part-");
}

static const char *present_name(const Draft *d) {
    return d->temporary_name ? d->temporary_name : d->name;
}

/* O_EXCL follows no link, and opens no file that another name may share. */
static int create(Draft *d) {
    d->fd = openat(d->dir_fd, present_name(d), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    d->exists = d->fd >= 0;
    return d->exists ? 0 : -errno;
}

int draft_open(Draft *d, int dir_fd, const char *name) {
    *d = (Draft){ -1, dir_fd, name, draft_new_name() };
    return create(d);
}

int draft_open_in_place(Draft *d, int dir_fd, const char *name) {
    *d = (Draft){ -1, dir_fd, name };
    int r = create(d);
    return r == -EEXIST ? draft_open(d, dir_fd, name) : r;
}

void node_apply(const Node *node, int fd) {
    /* Failures are ignored, because not every filesystem has modes and times. */
    (void) fchmod(fd, node->mode & MODE_KEPT_BITS);
    (void) futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, node->modified });
}

int draft_commit(Draft *d, const Node *node) {
    node_apply(node, d->fd);
    if (close(move_fd(&d->fd)) < 0 ||
        (d->temporary_name && renameat(d->dir_fd, d->temporary_name, d->dir_fd, d->name) < 0))
        return -errno;
    d->exists = false;
    return 0;
}

void draft_done(Draft *d) {
    close_fd(&d->fd);
    if (d->exists)
        (void) unlinkat(d->dir_fd, present_name(d), 0);
    free(d->temporary_name);
    *d = DRAFT_CLOSED;
}
