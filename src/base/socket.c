#include "base/socket.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/fd.h"

/* A path that is too long for sun_path is rewritten to go through /proc/self/fd and a descriptor of its
 * directory. The caller must keep *ret_dir_fd open for as long as it uses the address. */
static int address_of(const char *path, struct sockaddr_un *ret, int *ret_dir_fd) {
    *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
    const char *slash = strrchr(path, '/');
    int length;

    if (strlen(path) < sizeof ret->sun_path || !slash)
        length = snprintf(ret->sun_path, sizeof ret->sun_path, "%s", path);
    else {
        autofree char *dir = xmemdup0(path, (size_t) (slash - path));
        *ret_dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (*ret_dir_fd < 0)
            return -errno;
        length = snprintf(ret->sun_path, sizeof ret->sun_path, "/proc/self/fd/%d%s", *ret_dir_fd, slash);
    }
    return (size_t) length < sizeof ret->sun_path ? 0 : -ENAMETOOLONG;
}

int unix_connect(const char *path, int flags) {
    autoclose int dir_fd = -1;
    struct sockaddr_un address;
    int r = address_of(path, &address, &dir_fd);
    if (r < 0)
        return r;

    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *) &address, sizeof address) < 0)
        return -errno;
    return move_fd(&fd);
}

int unix_listen(const char *path, mode_t mode) {
    autoclose int dir_fd = -1;
    struct sockaddr_un address;
    int r = address_of(path, &address, &dir_fd);
    if (r < 0)
        return r;

    struct stat st;
    if (lstat(path, &st) == 0 && S_ISSOCK(st.st_mode) && unlink(path) < 0)
        return -errno;

    /* Nobody can connect between bind() and chmod(), since we are not listening yet. */
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *) &address, sizeof address) < 0 || chmod(path, mode) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return move_fd(&fd);
}
