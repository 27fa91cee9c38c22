/* Landlock, with every filesystem right that the running kernel knows. */
#pragma once

/* The kernel's ABI version, or 0 where it has no Landlock. */
int landlock_abi(void);

/* rules: pairs of a RIGHT_* and a path, ending with NULL. On failure, ret_path may say which. */
int landlock_apply(int abi, char *const *rules, const char **ret_path);

/* Enters a nested domain from which no signal leaves. Does nothing before ABI 6. */
int landlock_fence_signals(int abi);
