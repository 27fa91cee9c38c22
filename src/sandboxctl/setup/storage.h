/* Creates the state directory that shared/host/slots.h describes. It is safe to repeat while operations
 * run. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "shared/policy/policy.h"

typedef struct StoragePlan {
    unsigned slots;
    WorkspaceCaps workspace;
    uint64_t store_bytes, run_max_files;
    uint64_t disk_inodes; /* all that the disk has, whether used or free */
    uid_t owner;
    gid_t group;
} StoragePlan;

/* Returns the space that the slots take when all are full. */
uint64_t storage_slot_bytes(const StoragePlan *plan);
/* Returns the space that full slots leave for the store, but at least a quarter of the disk. */
uint64_t storage_default_store_bytes(const StoragePlan *plan, uint64_t disk_bytes);
/* Returns the store's quota of files, in which folders count too. */
uint64_t storage_store_files(const StoragePlan *plan);

int storage_prepare(int root_fd, const StoragePlan *plan, Error *err);
