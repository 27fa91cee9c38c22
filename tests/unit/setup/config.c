#include "sandboxctl/setup/config.h"

#include "base/envfile.h"
#include "base/fs.h"
#include "support.h"

static char *path_of(const char *name) {
    return xasprintf("%s/%s", test_dir(), name);
}

static void assert_file(const char *path, const char *expected, mode_t mode) {
    autodone(buf) Buf text = { 0 };
    struct stat st;
    cr_assert_geq(file_read_at(AT_FDCWD, path, &text), 0);
    cr_assert_str_eq(buf_string(&text), expected);
    cr_assert_eq(stat(path, &st), 0);
    cr_assert_eq(st.st_mode & 0777, mode);
}

Test(config, a_variable_is_added_changed_and_removed) {
    autofree char *path = path_of("new/host.env");
    cr_assert_eq(config_set_variable(path, "A", "1", 0600, NULL), 1);
    cr_assert_eq(config_set_variable(path, "A", "1", 0600, NULL), 0);
    cr_assert_eq(config_set_variable(path, "AB", "2", 0644, NULL), 1);
    cr_assert_eq(config_set_variable(path, "A", "3", 0644, NULL), 1);
    assert_file(path, "AB=2\nA=3\n", 0600);

    cr_assert_eq(config_set_variable(path, "A", NULL, 0644, NULL), 1);
    cr_assert_eq(config_set_variable(path, "A", NULL, 0644, NULL), 0);
    assert_file(path, "AB=2\n", 0600);
}

Test(config, the_operators_lines_and_link_stay) {
    test_write("managed.env", "\xef\xbb\xbf# A=0\r\n A = \"1\"\r\n\r\nA=2\r\nB='x y'");
    autofree char *target = path_of("managed.env"), *link = path_of("host.env");
    cr_assert_eq(chmod(target, 0600), 0);
    cr_assert_eq(symlink("managed.env", link), 0);

    cr_assert_eq(config_set_variable(link, "A", "3", 0644, NULL), 1);
    assert_file(target, "# A=0\r\n\r\nB='x y'\nA=3\n", 0600);
}

Test(config, a_file_that_cannot_be_read_is_left_alone) {
    test_write("host.env", "A=1\nnonsense\n");
    autofree char *path = path_of("host.env");
    cr_assert_eq(chmod(path, 0600), 0);

    Error err;
    cr_assert_lt(config_set_variable(path, "A", "2", 0644, &err), 0);
    assert_contains(err.message, "host.env");
    assert_file(path, "A=1\nnonsense\n", 0600);
}

Test(config, a_token_is_made_once_and_kept_private) {
    test_write("worker.env", "STAGE=staging\n");
    autofree char *path = path_of("worker.env");
    cr_assert_eq(chmod(path, 0644), 0);
    cr_assert_eq(config_ensure_token(path, NULL), 1);

    autodone(strv) Strv assignments = { 0 };
    cr_assert_geq(envfile_read(path, &assignments, NULL), 0);
    const char *token = envfile_get(&assignments, "SANDBOX_WORKER_TOKEN");
    cr_assert_eq(strlen(token), 64);

    autofree char *expected = xasprintf("STAGE=staging\nSANDBOX_WORKER_TOKEN=%s\n", token);
    cr_assert_eq(config_ensure_token(path, NULL), 0);
    assert_file(path, expected, 0600);
}

Test(config, a_changed_program_is_pinned_only_on_request) {
    autofree char *pin = path_of("pin"), *program = path_of("bwrap");
    test_write("bwrap", "old");
    cr_assert_eq(config_pin_bwrap(pin, program, false, NULL), 1);
    cr_assert_eq(config_pin_bwrap(pin, program, false, NULL), 0);

    Error err;
    test_write("bwrap", "abc");
    cr_assert_eq(config_pin_bwrap(pin, program, false, &err), -EBADMSG);
    assert_contains(err.message, "sandboxctl setup --pin-bwrap");

    autofree char *expected =
        xasprintf("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  %s\n", program);
    umask(022);
    cr_assert_eq(chmod(pin, 0644), 0);
    cr_assert_eq(config_pin_bwrap(pin, program, true, NULL), 1);
    assert_file(pin, expected, 0644);
}
