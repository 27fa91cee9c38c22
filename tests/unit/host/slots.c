/* Installed hosts keep these ids, names and limits on disk, so the tests spell them out. */
#include "shared/host/slots.h"
#include "support.h"

Test(slots, the_released_project_ids_stay) {
    cr_assert_eq(STORE_PROJECT, 1213661184);
    for (unsigned slot = 0; slot < 256; slot++) {
        cr_assert_eq(slot_project(slot, AREA_OUTPUT), 1213661185 + 3 * slot);
        cr_assert_eq(slot_project(slot, AREA_LOGS), 1213661186 + 3 * slot);
        cr_assert_eq(slot_project(slot, AREA_SCRATCH), 1213661187 + 3 * slot);
    }
}

Test(slots, further_areas_get_ids_that_nothing_else_has) {
    static bool taken[65536] = { true }; /* by distance from the store's id */

    for (Area area = 0; area < AREA_COUNT + 5; area++)
        for (unsigned slot = 0; slot < SLOTS_MAX; slot++) {
            uint32_t distance = slot_project(slot, area) - STORE_PROJECT;
            cr_assert(distance < ELEMENTS(taken) && !taken[distance], "slot %u, area %u", slot, area);
            taken[distance] = true;
        }
}

Test(slots, the_released_areas_keep_their_names_and_inode_limits) {
    cr_assert_str_eq(area_name(AREA_OUTPUT), "output");
    cr_assert_str_eq(area_name(AREA_LOGS), "logs");
    cr_assert_str_eq(area_name(AREA_SCRATCH), "scratch");
    cr_assert_eq(area_traits(AREA_OUTPUT)->released_files, 32768);
    cr_assert_eq(area_traits(AREA_LOGS)->released_files, 4096);
    cr_assert_eq(area_traits(AREA_SCRATCH)->released_files, 32768);
}
