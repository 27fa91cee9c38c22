/* Confines a process with Landlock. Every filesystem right that the running kernel knows is denied, unless a
 * rule grants it. */
#pragma once

/* Returns the kernel's ABI version, 0 where the kernel was built without Landlock, or -EOPNOTSUPP where it
 * was only booted without. */
int landlock_abi(void);

/* rules holds pairs of a RIGHT_* and a path, and ends with NULL. If a rule fails, ret_path is set to its
 * path. */
int landlock_apply(int abi, char *const *rules, const char **ret_path);

/* Enters a nested Landlock domain, whose processes cannot signal any process outside it, such as
 * sandbox-init. Does nothing before ABI 6. */
int landlock_fence_signals(int abi);
