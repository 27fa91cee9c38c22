#include "base/fs.h"
#include "policy/runtime-fixture.h"
#include "sandboxctl/runtimes/libraries.h"

Test(libraries, a_dynamic_and_a_static_program) {
    autodone(libraries) Libraries dynamic = { 0 }, alone = { 0 };
    Error err = { "" };

    cr_assert_eq(libraries_find("/usr/bin/env", &dynamic, &err), 0, "%s", err.message);
    assert_contains(dynamic.loader, "ld-linux");
    cr_assert_str_eq(path_basename(dynamic.paths.items[0]), "libc.so.6");

    cr_assert_eq(libraries_find(BINARY_DIR "/bin/true", &alone, &err), 0, "%s", err.message);
    cr_assert(!alone.loader && alone.paths.count == 0);
}

Test(libraries, a_damaged_program_is_read_or_refused) {
    autodone(buf) Buf program = { 0 };
    uint64_t state = 1;
    unsigned refused = 0;

    cr_assert_eq(file_read_at(AT_FDCWD, "/usr/bin/env", &program), 0);
    for (int round = 0; round < 300; round++) {
        autodone(libraries) Libraries libraries = { 0 };
        autofree char *copy = xmemdup0(program.data, program.length);
        size_t length = round % 4 == 0 ? test_random(&state) % program.length : program.length;
        Error err = { "" };

        for (int i = 0; i < 8; i++) /* The headers lie in the first KiB. */
            copy[test_random(&state) % KIB] = (char) test_random(&state);
        cr_assert_eq(file_replace_at(test_dir_fd(), "damaged", copy, length, 0755, FILE_VOLATILE), 0);
        int r = libraries_find(fixture_path("damaged"), &libraries, &err);
        cr_assert(r == 0 || r == -ENOEXEC || r == -ENOENT, "round %d: %s", round, err.message);
        refused += r < 0;
    }
    cr_assert(refused > 50 && refused < 300);
}
