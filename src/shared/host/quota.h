/* Project quotas as their owner sees them, with no capability: tagging a directory, and statfs(). */
#pragma once

#include "base/error.h"

typedef struct QuotaUsage {
    uint64_t max_bytes, free_bytes;
    uint64_t max_inodes, free_inodes;
    bool is_xfs;
} QuotaUsage;

/* Where no limit applies to the directory, the figures are the whole filesystem's. */
int quota_read(int dir_fd, QuotaUsage *ret);

/* Puts an empty directory, and all that is later made in it, into a project. */
int quota_tag(int dir_fd, uint32_t project);
/* Stops counting a directory itself against its project. What it holds still counts. */
int quota_untag(int dir_fd);

/* Waits until an emptied project holds only its own directory. XFS frees an unlinked file in the background,
 * and until then the next user of the slot would get ENOSPC early. -ETIMEDOUT at the deadline. */
int quota_await_baseline(int dir_fd, uint64_t deadline_usec);
