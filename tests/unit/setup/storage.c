#include "sandboxctl/setup/storage.h"

#include "sandboxctl/setup/image.h"
#include "support.h"

Test(storage, the_store_gets_what_full_slots_leave) {
    StoragePlan plan = { .slots = 32, .workspace = { GIB, 256 * MIB, 64 * MIB } };
    cr_assert_eq(storage_slot_bytes(&plan), 32 * GIB);
    cr_assert_eq(storage_default_store_bytes(&plan, 160 * GIB), 118 * GIB);
    cr_assert_eq(storage_default_store_bytes(&plan, 40 * GIB), 10 * GIB);
    cr_assert_eq(storage_default_store_bytes(&plan, 2 * GIB), 512 * MIB);
}

/* The expected names are what `systemd-escape --path --suffix=mount` prints. */
Test(storage, mount_units_are_named_as_systemd_requires) {
    static const char *const cases[][2] = {
        { "/var/lib/humanwork-sandbox", "var-lib-humanwork\\x2dsandbox.mount" },
        { "/.a/.b c/d_:\xc3\xa9", "\\x2ea-.b\\x20c-d_:\\xc3\\xa9.mount" },
    };
    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autofree char *name = mount_unit_name(cases[i][0]);
        cr_assert_str_eq(name, cases[i][1]);
    }
}

static uint64_t store_files(uint64_t store_bytes, uint64_t disk_inodes) {
    return storage_store_files(
        &(StoragePlan){ .store_bytes = store_bytes, .run_max_files = 200000, .disk_inodes = disk_inodes });
}

Test(storage, a_small_store_has_room_for_four_full_runs_if_the_disk_has_the_inodes) {
    cr_assert_eq(store_files(2 * GIB, 4000000), 800000);
    cr_assert_eq(store_files(2 * GIB, 524288), (524288 - 32768) / 2);
}

Test(storage, the_store_never_gets_fewer_files_than_the_release_gave_it) {
    cr_assert_eq(store_files(64 * GIB, 50000000), 4194304);
    cr_assert_eq(store_files(256 * MIB, 20000), 16384);
}
