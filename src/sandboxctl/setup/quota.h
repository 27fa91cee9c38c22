/* Sets up project quotas, in the same way on XFS and ext4. fd is any open file or directory on the
 * filesystem. */
#pragma once

#include "base/macro.h"

/* Whether the filesystem enforces project limits. One that only counts usage does not. */
bool quota_is_enforced(int fd);
/* Needs CAP_SYS_ADMIN. */
int quota_set_limits(int fd, uint32_t project, uint64_t max_bytes, uint64_t max_inodes);
/* Puts a directory into a project, with all that it holds and will hold. */
int quota_assign_tree(int dir_fd, uint32_t project);
