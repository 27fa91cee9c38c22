#include "registry/cells.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"

int cells_open(int dir_fd, const char *name, size_t size, Cells *ret, Error *err) {
    assert(size <= 4096);
    size_t stride = 1;
    while (stride < size)
        stride *= 2;

    autofree char *path = xasprintf("%s.v" STATE_VERSION, name);
    autoclose int fd = openat(dir_fd, path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return fail(err, -errno, "open the state file %s", path);

    *ret = (Cells){ move_fd(&fd), size, stride, ((size_t) st.st_size + stride - 1) / stride };
    return 0;
}

void cells_done(Cells *cells) {
    close_fd(&cells->fd);
}

void cells_read(const Cells *cells, size_t index, void *ret) {
    memset(ret, 0, cells->size);
    if (index < cells->written && pread(cells->fd, ret, cells->size, (off_t) (index * cells->stride)) < 0)
        memset(ret, 0, cells->size);
}

int cells_write(const Cells *cells, size_t index, const void *cell) {
    ssize_t n = pwrite(cells->fd, cell, cells->size, (off_t) (index * cells->stride));
    return n < 0 ? -errno : (size_t) n == cells->size ? 0 : -ENOSPC;
}

void cell_set_text(char *field, size_t size, const char *text) {
    memset(field, 0, size);
    if (text)
        memcpy(field, text, strnlen(text, size - 1));
}
