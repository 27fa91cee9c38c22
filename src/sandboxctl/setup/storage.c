#include "sandboxctl/setup/storage.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/setup/quota.h"

#define STORE_BYTES_PER_INODE (16 * KIB) /* ext4's default ratio */
#define STORE_FULL_RUNS 4

uint64_t storage_slot_bytes(const StoragePlan *plan) {
    return plan->workspace.total_bytes * plan->slots;
}

uint64_t storage_default_store_bytes(const StoragePlan *plan, uint64_t disk_bytes) {
    uint64_t usable = disk_bytes - disk_bytes / 16; /* The filesystem needs some room to work in. */
    uint64_t left = usable - min_u64(usable, storage_slot_bytes(plan));
    return max_u64(left, disk_bytes / 4) / MIB * MIB;
}

/* The store has a quota of files so that it cannot use up the inodes that the slots need. The quota follows
 * the store's size. But source trees are made of small files, so a small store still gets room for a few runs
 * that are at their cap, as far as half of the disk's spare inodes allow. */
uint64_t storage_store_files(const StoragePlan *plan) {
    uint64_t workspace_files = 0;
    for (Area area = 0; area < AREA_COUNT; area++)
        workspace_files = max_u64(workspace_files, area_min_files(&plan->workspace, area));

    uint64_t spare = plan->disk_inodes - min_u64(plan->disk_inodes, workspace_files);
    return max_u64(plan->store_bytes / STORE_BYTES_PER_INODE,
                   min_u64(STORE_FULL_RUNS * plan->run_max_files, spare / 2));
}

static int dir_own(int fd, const StoragePlan *plan) {
    return fchown(fd, plan->owner, plan->group) < 0 || fchmod(fd, 0700) < 0 ? -errno : 0;
}

/* The service user can write to the parent, so no link may be followed here. */
static int dir_prepare(int parent_fd, const char *name, const StoragePlan *plan, Error *err) {
    if (mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST)
        return fail(err, -errno, "create %s", name);

    autoclose int fd = open_beneath(parent_fd, name, O_RDONLY | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : dir_own(fd, plan);
    return r < 0 ? fail(err, r, "take over the directory %s", name) : move_fd(&fd);
}

typedef struct Project {
    const char *name;
    uint32_t id;
    uint64_t max_bytes, max_inodes;
} Project;

static int project_prepare(int parent_fd, Project project, const StoragePlan *plan, Error *err) {
    autoclose int fd = dir_prepare(parent_fd, project.name, plan, err);
    if (fd < 0)
        return fd;

    int r = quota_set_limits(fd, project.id, project.max_bytes, project.max_inodes);
    if (r >= 0)
        r = quota_assign_tree(fd, project.id);
    return r < 0 ? fail(err, r, "set the quota of %s", project.name) : 0;
}

static int slot_prepare(int slots_fd, unsigned slot, const StoragePlan *plan, Error *err) {
    autofree char *name = xasprintf("%u", slot);
    autoclose int fd = dir_prepare(slots_fd, name, plan, err);
    int r = fd;

    for (Area area = 0; r >= 0 && area < AREA_COUNT; area++) {
        Project project = { area_name(area), slot_project(slot, area), area_max_bytes(&plan->workspace, area),
                            area_files_on_disk(&plan->workspace, area, plan->disk_inodes) };
        r = project_prepare(fd, project, plan, err);
    }
    return r < 0 ? fail_within(err, r, "slot %u", slot) : 0;
}

int storage_prepare(int root_fd, const StoragePlan *plan, Error *err) {
    int r = dir_own(root_fd, plan);
    if (r < 0)
        return fail(err, r, "take over the directory");

    autoclose int cache_fd = dir_prepare(root_fd, CACHE_DIR, plan, err);
    autoclose int slots_fd = cache_fd < 0 ? cache_fd : dir_prepare(root_fd, SLOTS_DIR, plan, err);
    r = slots_fd;
    for (unsigned slot = 0; r >= 0 && slot < plan->slots; slot++)
        r = slot_prepare(slots_fd, slot, plan, err);
    if (r < 0)
        return r;

    Project store = { STORE_DIR, STORE_PROJECT, plan->store_bytes, storage_store_files(plan) };
    r = project_prepare(root_fd, store, plan, err);
    if (r >= 0 && syncfs(root_fd) < 0)
        return fail(err, -errno, "write the quotas to disk");
    return r;
}
