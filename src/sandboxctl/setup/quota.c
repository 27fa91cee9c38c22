#include "sandboxctl/setup/quota.h"

#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/tree.h"

static int quota_call(int fd, unsigned command, uint32_t project, void *data) {
    return syscall(SYS_quotactl_fd, fd, QCMD(command, PRJQUOTA), project, data) < 0 ? -errno : 0;
}

bool quota_is_enforced(int fd) {
    struct fs_quota_statv state = { .qs_version = FS_QSTATV_VERSION1 };
    return quota_call(fd, Q_XGETQSTATV, 0, &state) == 0 && (state.qs_flags & FS_QUOTA_PDQ_ENFD);
}

int quota_set_limits(int fd, uint32_t project, uint64_t max_bytes, uint64_t max_inodes) {
    struct if_dqblk limits = {
        .dqb_bhardlimit = max_bytes / QIF_DQBLKSIZE,
        .dqb_ihardlimit = max_inodes,
        .dqb_valid = QIF_LIMITS,
    };
    return quota_call(fd, Q_SETQUOTA, project, &limits);
}

static int assign(int fd, uint32_t project, bool is_dir) {
    struct fsxattr attributes;
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return -errno;

    attributes.fsx_projid = project;
    attributes.fsx_xflags |= is_dir ? FS_XFLAG_PROJINHERIT : 0;
    return ioctl(fd, FS_IOC_FSSETXATTR, &attributes) < 0 ? -errno : 0;
}

static int assign_entry(const TreeEntry *entry, void *project) {
    if (!S_ISDIR(entry->st.st_mode) && !S_ISREG(entry->st.st_mode))
        return TREE_CONTINUE;

    autoclose int fd = open_beneath(entry->dir_fd, entry->name, O_RDONLY | O_NONBLOCK, 0);
    return fd < 0 ? fd : assign(fd, *(uint32_t *) project, S_ISDIR(entry->st.st_mode));
}

int quota_assign_tree(int dir_fd, uint32_t project) {
    struct fsxattr attributes;
    if (ioctl(dir_fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return -errno;
    if (attributes.fsx_projid == project && (attributes.fsx_xflags & FS_XFLAG_PROJINHERIT))
        return 0;

    /* The directory is new, or was restored from a backup. It is assigned after its contents, so that the
     * next setup repeats a pass that was interrupted. */
    int r = tree_walk(dir_fd, assign_entry, &project);
    return r < 0 ? r : assign(dir_fd, project, true);
}
