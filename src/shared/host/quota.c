#include "shared/host/quota.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"

/* The files that were just deleted may be what fills the filesystem, so they get this long to be freed. */
#define FULL_DISK_USEC USEC_PER_SEC

int quota_read(int dir_fd, QuotaUsage *ret) {
    struct statfs fs;
    if (fstatfs(dir_fd, &fs) < 0)
        return -errno;
    *ret = (QuotaUsage){
        .max_bytes = fs.f_blocks * (uint64_t) fs.f_bsize,
        .free_bytes = fs.f_bavail * (uint64_t) fs.f_bsize,
        .max_inodes = fs.f_files,
        .free_inodes = fs.f_ffree,
        .is_xfs = fs.f_type == XFS_SUPER_MAGIC,
    };
    return 0;
}

int quota_tag(int dir_fd, uint32_t project) {
    struct statfs fs;
    struct fsxattr now;
    if (fstatfs(dir_fd, &fs) < 0 || ioctl(dir_fd, FS_IOC_FSGETXATTR, &now) < 0)
        return -errno;

    struct fsxattr wanted = now;
    wanted.fsx_projid = project;
    wanted.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    /* XFS preallocates space for a growing file, up to all that the quota has left, so a half-full project
     * would look full. An extent size hint of one block turns preallocation off. */
    if (fs.f_type == XFS_SUPER_MAGIC) {
        wanted.fsx_xflags |= FS_XFLAG_EXTSZINHERIT;
        wanted.fsx_extsize = (uint32_t) fs.f_bsize;
    }
    if (memcmp(&now, &wanted, sizeof now) != 0 && ioctl(dir_fd, FS_IOC_FSSETXATTR, &wanted) < 0)
        return -errno;
    return 0;
}

int quota_untag(int dir_fd) {
    struct fsxattr attributes;
    if (ioctl(dir_fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return -errno;
    attributes.fsx_projid = 0;
    return ioctl(dir_fd, FS_IOC_FSSETXATTR, &attributes) < 0 ? -errno : 0;
}

/* Returns 1 if the project is charged only for its own directory, and otherwise 0.
 *
 * Usage is read as the limit less what is free. Where the filesystem has less free than the limit, that says
 * nothing about the project, and the other measure has to stand in. The count of files shows the bytes too,
 * because a file's blocks are freed before its inode. The bytes miss only empty files, and the filesystem
 * then has fewer inodes to give than the quota allows anyway. */
static int is_at_baseline(int dir_fd, int disk_fd) {
    QuotaUsage usage, disk;
    struct stat st;

    int r = quota_read(dir_fd, &usage);
    if (r >= 0)
        r = quota_read(disk_fd, &disk);
    if (r < 0)
        return r;
    if (fstat(dir_fd, &st) < 0)
        return -errno;

    bool shows_bytes = disk.free_bytes >= usage.max_bytes;
    if (usage.max_inodes - usage.free_inodes > 1) {
        if (disk.free_inodes >= usage.max_inodes)
            return 0;
        if (!shows_bytes)
            return -ENOSPC;
    }
    return !shows_bytes || usage.max_bytes - usage.free_bytes <= (uint64_t) st.st_blocks * 512;
}

int quota_await_baseline(int dir_fd, int disk_fd, uint64_t deadline_usec) {
    uint64_t full_disk_deadline_usec = min_u64(deadline_usec, now_usec() + FULL_DISK_USEC);

    for (uint64_t pause_usec = 50;; pause_usec = min_u64(pause_usec * 2, 20 * USEC_PER_MSEC)) {
        int r = is_at_baseline(dir_fd, disk_fd);
        if (r > 0)
            return 0;
        if (r < 0 && (r != -ENOSPC || now_usec() >= full_disk_deadline_usec))
            return r;
        if (now_usec() >= deadline_usec)
            return -ETIMEDOUT;
        usleep((useconds_t) pause_usec);
    }
}
