/* Sets resource limits. The function is inline so that the static programs inside the sandbox can use it. */
#pragma once

#include <sys/resource.h>

#include "base/macro.h"

#ifdef __GLIBC__
typedef __rlimit_resource_t Resource;
#else
typedef int Resource;
#endif

/* Sets the soft and the hard limit to value, or to the present hard limit if that is lower. */
static inline int rlimit_set(Resource resource, uint64_t value) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return -errno;
    limit.rlim_cur = limit.rlim_max = min_u64(value, limit.rlim_max);
    return setrlimit(resource, &limit) < 0 ? -errno : 0;
}
