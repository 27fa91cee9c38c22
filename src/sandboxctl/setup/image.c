#include "sandboxctl/setup/image.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "sandboxctl/setup/config.h"
#include "sandboxctl/setup/tool.h"

int image_create(const char *path, uint64_t bytes, Error *err) {
    /* The file is created without a name, and linked into place at the end. So mkfs can never overwrite an
     * existing file, and a failure leaves nothing behind. */
    autofree char *dir = path_dirname(path);
    autoclose int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(err, -errno, "create a file in %s", dir);

    /* Reserve all the space now. With a sparse image, XFS would shut down if the disk below it filled up. */
    int r = posix_fallocate(fd, 0, (off_t) bytes);
    if (r != 0)
        return fail(err, -r, "reserve %s for %s", format_bytes(bytes).text, path);

    autofree char *unnamed = xasprintf("/proc/%d/fd/%d", getpid(), fd);
    r = tool_run(err, "mkfs.xfs", "-q", "-K", "-L", "hw-sandbox", unnamed);
    if (r < 0)
        return fail_within(err, r, "format %s with xfsprogs", path);
    if (fsync(fd) < 0 || linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0)
        return fail(err, -errno, "save %s", path);
    return 0;
}

char *mount_unit_name(const char *where) {
    autodone(buf) Buf name = { 0 };

    for (const char *c = where + 1; *c; c++)
        if (*c == '/')
            buf_append_string(&name, "-");
        else if (isalnum((unsigned char) *c) || *c == '_' || *c == ':' || (*c == '.' && c > where + 1))
            buf_append(&name, c, 1);
        else
            buf_printf(&name, "\\x%02x", (unsigned char) *c);
    buf_append_string(&name, ".mount");
    return buf_steal(&name);
}

int image_mount(const char *path, const char *where, Error *err) {
    if (strpbrk(where, "%\\\n"))
        return refuse(err, -EINVAL, "a mount unit cannot name %s; choose a plainer path", where);

    autofree char *name = mount_unit_name(where);
    autofree char *unit_path = xasprintf(SYSTEM_UNIT_DIR "/%s", name);
    autofree char *unit = xasprintf("# Written by `sandboxctl setup`.\n"
                                    "[Unit]\n"
                                    "Description=Humanwork sandbox slots and artifacts\n\n"
                                    "[Mount]\n"
                                    "What=%s\n"
                                    "Where=%s\n"
                                    "Type=xfs\n"
                                    "Options=loop,prjquota,nosuid,nodev\n\n"
                                    "[Install]\n"
                                    "WantedBy=multi-user.target\n",
                                    path, where);

    int r = access(unit_path, F_OK) == 0 ? 0 : config_write(unit_path, unit, 0644, err);
    return r < 0 ? r : tool_run(err, "systemctl", "enable", "--quiet", "--now", name);
}
