/* What the owner of a directory can do with project quotas without any capability: put the directory into a
 * project, and read the project's limits and usage with statfs(). */
#pragma once

#include "base/error.h"

typedef struct QuotaUsage {
    uint64_t max_bytes, free_bytes;
    uint64_t max_inodes, free_inodes;
    bool is_xfs;
} QuotaUsage;

/* If no quota applies to the directory, the figures are those of the whole filesystem. A project is never
 * shown to have more free than the filesystem has. */
int quota_read(int dir_fd, QuotaUsage *ret);

/* Puts an empty directory, and all that is later made in it, into a project. */
int quota_tag(int dir_fd, uint32_t project);
/* Stops counting a directory itself against its project. What it holds still counts. */
int quota_untag(int dir_fd);

/* Waits until an emptied project is charged only for its own directory. XFS frees deleted files in the
 * background, and until it has, the slot's next user would get ENOSPC too early. disk_fd is a directory of
 * the same filesystem that is in no project. Returns -ETIMEDOUT at the deadline, or -ENOSPC if the filesystem
 * is so full that the project's usage cannot be read. */
int quota_await_baseline(int dir_fd, int disk_fd, uint64_t deadline_usec);
