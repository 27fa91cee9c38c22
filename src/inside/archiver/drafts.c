#include "inside/archiver/drafts.h"

#include <signal.h>

#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "inside/live/location.h"

/* A sweep comes before we make a draft, so one that has our pid is an earlier process's. */
static bool is_abandoned(const char *name) {
    const char *digits = startswith(name, DRAFT_PREFIX);
    uint64_t pid;

    return digits && parse_u64(digits, &pid) >= 0 && pid > 0 && pid <= INT32_MAX &&
           ((pid_t) pid == getpid() || (kill((pid_t) pid, 0) < 0 && errno == ESRCH));
}

void drafts_sweep_listed(int dir_fd, const Strv *names) {
    STRV_FOREACH (name, names)
        if (is_abandoned(name))
            (void) tree_remove_at(dir_fd, name);
}

void drafts_sweep(int dir_fd) {
    autoclose int fd = open_live(dir_fd, "", O_RDONLY | O_DIRECTORY);
    autodone(strv) Strv names = { 0 };

    if (fd >= 0 && dir_list(fd, &names) >= 0)
        drafts_sweep_listed(fd, &names);
}
