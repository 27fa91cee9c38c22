#include "shared/store/rescue.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/tree.h"
#include "shared/host/stamps.h"
#include "shared/store/flush.h"

#define RESCUED_DIR "rescued"

typedef struct Rescue {
    int to_fd;
    const char *to_folder;
    uint64_t after_nsec;
} Rescue;

/* Makes the folders that lead to the path, in place of any file that has one's name. */
static int clear_way(int dir_fd, const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        autofree char *folder = xmemdup0(path, (size_t) (slash - path));
        if ((unlinkat(dir_fd, folder, 0) < 0 && errno != EISDIR && errno != ENOENT) ||
            (mkdirat(dir_fd, folder, 0755) < 0 && errno != EEXIST))
            return -errno;
    }
    return 0;
}

static int move_if_newer(const TreeEntry *entry, void *context) {
    const Rescue *rescue = context;
    if (!S_ISREG(entry->st.st_mode) || stamp_of(&entry->st).changed_nsec <= rescue->after_nsec)
        return TREE_CONTINUE;

    autofree char *path = xasprintf("%s/%s", rescue->to_folder, entry->path), *folder = path_dirname(path);
    int r = clear_way(rescue->to_fd, path);
    autoclose int folder_fd = r < 0 ? r : dir_open_at(rescue->to_fd, folder);
    r = folder_fd < 0 ? folder_fd : tree_remove_at(folder_fd, entry->name);
    if (r >= 0 && renameat(entry->dir_fd, entry->name, folder_fd, entry->name) < 0)
        r = -errno;
    return r < 0 ? r : flush_folder(folder_fd, ".");
}

static int move_newer(int dir_fd, const char *folder, Rescue rescue) {
    autoclose int fd = dir_open_at(dir_fd, folder);
    return fd == -ENOENT || fd == -ENOTDIR ? 0 : fd < 0 ? fd : tree_walk(fd, move_if_newer, &rescue);
}

int rescue_set_aside(int files_fd, const char *folder, uint64_t after_nsec, int saving_fd) {
    autofree char *aside = xasprintf(RESCUED_DIR "/%s", folder);
    return move_newer(files_fd, folder, (Rescue){ saving_fd, aside, after_nsec });
}

int rescue_put_back(int saving_fd, int files_fd) {
    return move_newer(saving_fd, RESCUED_DIR, (Rescue){ files_fd, "." });
}
