#include "base/userns.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include "base/fs.h"

int userns_map_ids(uid_t outside_uid, gid_t outside_gid, uid_t inside_uid, gid_t inside_gid) {
    /* A process that has changed its ids is not dumpable, and its id maps then belong to the host's root. */
    int r = prctl(PR_SET_DUMPABLE, 1) < 0 ? -errno : 0;
    if (r >= 0)
        r = file_write_value_at(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", inside_uid, outside_uid);
    if (r >= 0)
        r = file_write_value_at(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r >= 0)
        r = file_write_value_at(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", inside_gid, outside_gid);
    return r;
}
