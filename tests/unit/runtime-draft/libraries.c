#include "sandboxctl/runtimes/libraries.h"

#include <link.h>

#include "base/fs.h"
#include "support.h"

/* Looks for the libraries of a program that consists of these bytes. */
static int find_for(const char *program, size_t length, Libraries *ret, Error *err) {
    autofree char *path = xasprintf("%s/program", test_dir());

    cr_assert_eq(file_replace_at(test_dir_fd(), "program", program, length, 0755, FILE_VOLATILE), 0);
    return libraries_find(path, ret, err);
}

Test(libraries, a_dynamic_and_a_static_program) {
    autodone(libraries) Libraries dynamic = { 0 }, alone = { 0 };
    Error err = { "" };

    cr_assert_eq(libraries_find("/usr/bin/env", &dynamic, &err), 0, "%s", err.message);
    assert_contains(dynamic.loader, "ld-linux");
    cr_assert_str_eq(path_basename(dynamic.paths.items[0]), "libc.so.6");

    cr_assert_eq(libraries_find(BINARY_DIR "/bin/true", &alone, &err), 0, "%s", err.message);
    cr_assert(!alone.loader && alone.paths.count == 0);
}

Test(libraries, a_program_needs_no_sections) {
    autodone(libraries) Libraries cut = { 0 }, stripped = { 0 };
    autodone(buf) Buf program = { 0 };
    Error err = { "" };

    cr_assert_eq(file_read_at(AT_FDCWD, "/usr/bin/env", &program), 0);
    ElfW(Ehdr) *header = (void *) program.data;
    size_t length = header->e_shoff;
    cr_assert_eq(find_for(program.data, length, &cut, &err), 0, "%s", err.message);
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    cr_assert_eq(find_for(program.data, length, &stripped, &err), 0, "%s", err.message);

    cr_assert_str_eq(path_basename(cut.paths.items[0]), "libc.so.6");
    cr_assert_str_eq(path_basename(stripped.paths.items[0]), "libc.so.6");
}

Test(libraries, a_truncated_or_foreign_program_is_refused) {
    static const size_t lengths[] = { 0, SELFMAG, sizeof(ElfW(Ehdr)), 200, 4096 };
    autodone(libraries) Libraries libraries = { 0 };
    autodone(buf) Buf program = { 0 };
    Error err = { "" };

    cr_assert_eq(file_read_at(AT_FDCWD, "/usr/bin/env", &program), 0);
    for (size_t i = 0; i < ELEMENTS(lengths); i++)
        cr_assert_eq(find_for(program.data, lengths[i], &libraries, &err), -ENOEXEC, "%zu bytes", lengths[i]);

    ElfW(Ehdr) *header = (void *) program.data;
    header->e_machine = EM_S390;
    cr_assert_eq(find_for(program.data, program.length, &libraries, &err), -ENOEXEC);
    assert_contains(err.message, "is neither a program for this machine nor a #! script");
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
        int r = find_for(copy, length, &libraries, &err);
        cr_assert(r == 0 || r == -ENOEXEC || r == -ENOENT, "round %d: %s", round, err.message);
        refused += r < 0;
    }
    cr_assert(refused > 50 && refused < 300);
}
