#include "base/fs.h"

#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"

int open_beneath(int dir_fd, const char *path, int flags, mode_t mode) {
    struct open_how how = {
        .flags = (unsigned) (flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int) syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int dir_open_at(int dir_fd, const char *path) {
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int dir_make_at(int dir_fd, const char *path, mode_t mode) {
    int fd = dir_open_at(dir_fd, path);
    if (fd != -ENOENT || !*path)
        return fd;

    autofree char *prefix = xstrdup(path);
    for (char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        if (mkdirat(dir_fd, prefix, mode) < 0 && errno != EEXIST)
            return -errno;
        *end = separator;
    }
    return dir_open_at(dir_fd, path);
}

int dir_list(int dir_fd, Strv *ret_names) {
    autodone(strv) Strv names = { 0 };
    _Alignas(struct dirent64) char chunk[16 * KIB];

    if (lseek(dir_fd, 0, SEEK_SET) < 0)
        return -errno;
    for (ssize_t n; (n = getdents64(dir_fd, chunk, sizeof chunk)) != 0;) {
        if (n < 0)
            return -errno;
        for (ssize_t at = 0; at < n;) {
            const struct dirent64 *entry = (const struct dirent64 *) (chunk + at);
            if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
                strv_add(&names, entry->d_name);
            at += entry->d_reclen;
        }
    }
    strv_sort(&names);
    *ret_names = names;
    names = (Strv){ 0 };
    return 0;
}

int file_read_at(int dir_fd, const char *path, Buf *out) {
    autoclose int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : buf_read_all(out, fd);
}

int file_read_value_at(int dir_fd, const char *path, char **ret) {
    autodone(buf) Buf value = { .limit = 64 * KIB };
    int r = file_read_at(dir_fd, path, &value);
    if (r < 0)
        return r;
    if (value.length > 0 && value.data[value.length - 1] == '\n')
        value.data[--value.length] = '\0';
    *ret = buf_steal(&value);
    return 0;
}

int file_write_value_at(int dir_fd, const char *path, const char *format, ...) {
    va_list args;
    va_start(args, format);
    autofree char *value = xvasprintf(format, args);
    va_end(args);

    autoclose int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_write_all(fd, value, strlen(value));
}

int file_replace_at(int dir_fd, const char *name, const void *data, size_t length, mode_t mode,
                    Durability durability) {
    autofree char *draft = xasprintf(".#%d.%" PRIu64, getpid(), now_usec());
    autoclose int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, data, length);
    if (r == 0 && (fchmod(fd, mode) < 0 || (durability == FILE_DURABLE && fsync(fd) < 0) ||
                   renameat(dir_fd, draft, dir_fd, name) < 0))
        r = -errno;
    if (r < 0) {
        (void) unlinkat(dir_fd, draft, 0);
        return r;
    }
    return durability == FILE_DURABLE && fsync(dir_fd) < 0 ? -errno : 0;
}

int file_copy(int from_fd, int to_fd, uint64_t length) {
    bool same_filesystem = true;

    for (off_t offset = 0; (uint64_t) offset < length;) {
        size_t left = min_u64(length - (uint64_t) offset, GIB);
        ssize_t n = same_filesystem ? copy_file_range(from_fd, &offset, to_fd, NULL, left, 0)
                                    : sendfile(to_fd, from_fd, &offset, left);
        if (n < 0 && same_filesystem &&
            (errno == EXDEV || errno == EINVAL || errno == EOPNOTSUPP || errno == ENOSYS))
            same_filesystem = false;
        else if (n <= 0)
            return n < 0 ? -errno : -EIO;
    }
    return 0;
}

const char *path_below(const char *path, const char *dir) {
    const char *rest = startswith(path, dir);
    if (!rest || !*rest || endswith(dir, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_dirname(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return xstrdup(".");
    return xmemdup0(path, slash == path ? 1 : (size_t) (slash - path));
}
