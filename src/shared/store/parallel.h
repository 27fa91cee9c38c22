/* Shares a long list of files out among a few threads. Copying a small file is mostly the kernel's work of
 * creating it, which scales with the CPUs. */
#pragma once

#include "shared/store/waiter.h"

/* Does the work for the items from first up to, and not including, end. It must be safe in any thread. */
typedef int (*PieceWork)(void *context, size_t first, size_t end);

/* Returns once all the items are done, or with the first failure. A short list starts no thread. Only the
 * calling thread uses the waiter. */
int parallel_for(size_t count, PieceWork work, void *context, const Waiter *waiter);
