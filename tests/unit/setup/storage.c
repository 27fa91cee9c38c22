#include "sandboxctl/setup/storage.h"

#include "sandboxctl/setup/image.h"
#include "support.h"

Test(storage, the_store_gets_what_full_slots_leave) {
    StoragePlan plan = { .slots = 32, .area_bytes = { 256 * MIB, 64 * MIB, 704 * MIB } };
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
