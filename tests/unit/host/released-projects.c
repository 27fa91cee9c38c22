/* Installed hosts have their folders tagged with these quota projects, so the ids may never move. */
#include "base/fs.h"
#include "shared/host/slots.h"
#include "support.h"

static void assert_released(const char *lines, uint32_t project, const char *folder) {
    autofree char *line = xasprintf("%u %s\n", project, folder);
    assert_contains(lines, line);
}

Test(released_projects, each_folder_keeps_its_id) {
    static const unsigned slots[] = { 0, 1, 31 };
    static const Area areas[] = { AREA_OUTPUT, AREA_LOGS, AREA_SCRATCH };
    autodone(buf) Buf lines = { 0 };

    cr_assert_geq(file_read_at(AT_FDCWD, SOURCE_DIR "/tests/release/fixtures/projects.txt", &lines), 0);
    assert_released(buf_string(&lines), STORE_PROJECT, STORE_DIR);
    for (size_t i = 0; i < ELEMENTS(slots); i++)
        for (size_t j = 0; j < ELEMENTS(areas); j++) {
            autofree char *folder = xasprintf(SLOTS_DIR "/%u/%s", slots[i], area_name(areas[j]));
            assert_released(buf_string(&lines), slot_project(slots[i], areas[j]), folder);
        }
}
