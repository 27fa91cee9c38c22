#include "inside/init/segments.h"

#include <sys/shm.h>

bool segment_fits(int key, uint64_t bytes, int flags, uint64_t max_bytes) {
    struct shm_info all;
    struct shmid_ds one;

    if (key != IPC_PRIVATE && !(flags & IPC_CREAT))
        return true;
    int last = shmctl(0, SHM_INFO, (struct shmid_ds *) &all);
    if (last < 0)
        return false;

    uint64_t used = all.shm_tot * (uint64_t) getpagesize();
    if (bytes <= max_bytes - min_u64(used, max_bytes))
        return true;
    /* A call that names a segment which exists makes none. */
    for (int i = 0; key != IPC_PRIVATE && i <= last; i++)
        if (shmctl(i, SHM_STAT_ANY, &one) >= 0 && one.shm_perm.__key == key)
            return true;
    return false;
}
