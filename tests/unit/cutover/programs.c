#include "shared/cutover/programs.h"

#include <sys/inotify.h>

#include "base/fs.h"
#include "shared/host/stamps.h"
#include "support.h"

static Settings settings;
static int cache_fd;

static void set_up(void) {
    settings.running_dir = settings.executable_dir = xasprintf("%s/bin", test_dir());
    settings.bwrap = xasprintf("%s/bwrap", test_dir());
    test_write("bwrap", "bubblewrap");
    test_write("hostsmoke/battery/probe", "probe");
    test_write("bin/sandbox-init", "init");
    cache_fd = dir_make_at(test_dir_fd(), "cache", 0700);
    cr_assert_geq(cache_fd, 0);
}

TestSuite(programs, .init = set_up, .timeout = 120);

static void assert_content(const char *name, const char *content) {
    autoptr(json) Json *hashes = programs_hash(&settings, cache_fd);

    cr_assert(json_get(hashes, name), "%s is not listed", name);
    if (content)
        cr_assert(streq(json_string(json_get(hashes, name)), hash_bytes(content, strlen(content)).text), "%s",
                  name);
    else
        cr_assert(json_is(json_get(hashes, name), JSON_NULL), "%s", name);
}

/* Waits until the file that was written last is old enough to be cached, and fills the cache. */
static void fill_cache(void) {
    struct stat st;

    cr_assert_eq(fstatat(test_dir_fd(), "bin/sandbox-init", &st, 0), 0);
    for (Stamp stamp = stamp_of(&st); !stamp_is_settled(&stamp);)
        usleep(10000);
    json_free(programs_hash(&settings, cache_fd));
}

Test(programs, each_file_has_the_hash_of_its_content) {
    autoptr(json) Json *hashes = programs_hash(&settings, cache_fd);

    cr_assert_eq(hashes->count, 3);
    assert_content("bwrap", "bubblewrap");
    assert_content("bin/sandbox-init", "init");
    assert_content("hostsmoke/battery/probe", "probe");
}

Test(programs, only_a_file_that_changed_is_read_again) {
    autofree char *init = xasprintf("%s/sandbox-init", settings.running_dir);
    autoclose int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct inotify_event event;

    fill_cache();
    cr_assert_geq(inotify_add_watch(watch, init, IN_ACCESS), 0);
    assert_content("bin/sandbox-init", "init");
    test_write("bwrap", "another");
    assert_content("bwrap", "another");
    cr_assert_eq(read(watch, &event, sizeof event), -1);

    json_free(programs_hash(&settings, -1));
    cr_assert_eq(read(watch, &event, sizeof event), sizeof event);
}

Test(programs, a_change_in_place_shows_though_the_size_and_the_mtime_are_kept) {
    autoclose int fd = openat(test_dir_fd(), "bin/sandbox-init", O_WRONLY | O_CLOEXEC);
    struct stat st;

    fill_cache();
    cr_assert_eq(fstat(fd, &st), 0);
    cr_assert_eq(write(fd, "I", 1), 1);
    cr_assert_eq(futimens(fd, (struct timespec[]){ st.st_atim, st.st_mtim }), 0);
    assert_content("bin/sandbox-init", "Init");
}

Test(programs, a_link_counts_as_what_it_leads_to) {
    cr_assert_eq(symlinkat("../bwrap", test_dir_fd(), "bin/link"), 0);
    fill_cache();
    test_write("bwrap", "another");
    assert_content("bin/link", "another");
}

Test(programs, what_is_no_file_has_no_hash_and_is_not_waited_for) {
    cr_assert_eq(mkfifoat(test_dir_fd(), "bin/fifo", 0600), 0);
    cr_assert_eq(symlinkat("nowhere", test_dir_fd(), "bin/dangling"), 0);
    assert_content("bin/fifo", NULL);
    assert_content("bin/dangling", NULL);
}

Test(programs, a_program_that_a_setting_puts_in_use_is_listed) {
    test_write("other/sandbox-init", "other");
    settings.executable_dir = xasprintf("%s/other", test_dir());
    assert_content("in-use/sandbox-init", "other");
    assert_content("bin/sandbox-init", "init");

    cr_assert_eq(setenv("SANDBOX_INIT_BIN", settings.bwrap, 1), 0);
    assert_content("in-use/sandbox-init", "bubblewrap");
}

Test(programs, a_folder_with_too_many_files_has_no_hash) {
    for (int i = 0; i < PROGRAMS_MAX; i++) {
        autofree char *path = xasprintf("bin/%d", i);
        test_write(path, "");
    }
    assert_content("bin", NULL);
}
