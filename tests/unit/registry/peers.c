#include "registry/peers.h"

#include "support.h"

#define SLICE "/humanwork.slice/humanwork-sandbox.slice"
#define UNIT "/humanwork-sandbox-supervisor@7-311-0.service"

Test(peers, a_supervisors_unit_is_found_below_slices) {
    static const char *const cases[][2] = {
        { SLICE UNIT, SLICE UNIT },
        { SLICE UNIT "/supervisor", SLICE UNIT },
        { SLICE UNIT "/humanwork-sandbox-supervisor@8.service", SLICE UNIT },
        { UNIT, UNIT },
    };
    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autofree char *unit = supervisor_unit_cgroup(cases[i][0]);
        cr_assert(streq(unit, cases[i][1]), "%s", cases[i][0]);
    }
}

Test(peers, a_name_anywhere_else_in_the_path_does_not_count) {
    static const char *const cgroups[] = {
        "",
        "/",
        SLICE,
        SLICE "/humanwork-sandbox-worker.service",
        SLICE "/humanwork-sandbox-worker.service" UNIT,
        "/user.slice/user-999.slice/user@999.service/app.slice" UNIT,
        "/kubepods/pod1" SLICE UNIT,
        SLICE "/humanwork-sandbox-supervisor@1.scope",
        SLICE "/humanwork-sandbox-supervisor@.service",
        SLICE "/humanwork-sandbox-supervisor@1.slice/other.service",
        SLICE "/not-humanwork-sandbox-supervisor@1.service",
    };
    for (size_t i = 0; i < ELEMENTS(cgroups); i++)
        cr_assert_null(supervisor_unit_cgroup(cgroups[i]), "%s", cgroups[i]);
}
