#include <sys/resource.h>

#include "base/fs.h"
#include "base/tree.h"
#include "support.h"

/* Root ignores file modes, so a test of a mode that locks the owner out must run as another user. */
static void leave_root(void) {
    if (geteuid() == 0)
        cr_assert_eq(seteuid(65534), 0);
}

static int note_path(const TreeEntry *entry, void *paths) {
    strv_add(paths, entry->path);
    return streq(entry->name, "skipped") ? TREE_SKIP : TREE_CONTINUE;
}

Test(tree, walk_is_ordered_and_follows_no_link) {
    autodone(strv) Strv paths = { 0 };

    test_write("t/b/file", "");
    test_write("t/a", "");
    test_write("t/skipped/file", "");
    test_write("outside/canary", "");
    cr_assert_eq(symlinkat("../outside", test_dir_fd(), "t/link"), 0);

    autoclose int fd = dir_open_at(test_dir_fd(), "t");
    cr_assert_eq(tree_walk(fd, note_path, &paths), 0);
    autofree char *joined = strv_join(&paths, " ");
    cr_assert_str_eq(joined, "a b b/file link skipped");
}

Test(tree, remove_copes_with_locked_folders_links_and_fifos, .init = leave_root) {
    test_write("outside/canary", "alive");
    test_write("t/locked/inner/file", "");
    cr_assert_eq(symlinkat("../outside", test_dir_fd(), "t/link"), 0);
    cr_assert_eq(mkfifoat(test_dir_fd(), "t/fifo", 0600), 0);
    cr_assert_eq(fchmodat(test_dir_fd(), "t/locked/inner", 0, 0), 0);
    cr_assert_eq(fchmodat(test_dir_fd(), "t/locked", 0, 0), 0);

    cr_assert_eq(tree_remove_at(test_dir_fd(), "t"), 0);
    cr_assert_eq(faccessat(test_dir_fd(), "t", F_OK, AT_EACCESS), -1);
    cr_assert_eq(faccessat(test_dir_fd(), "outside/canary", F_OK, AT_EACCESS), 0);
    cr_assert_eq(tree_remove_at(test_dir_fd(), "t"), 0);
}

Test(tree, depth_costs_no_descriptors) {
    int fd = dir_open_at(test_dir_fd(), ".");
    for (unsigned level = 0; level < 3000; level++) {
        autoclose int parent_fd = fd;
        fd = dir_make_at(parent_fd, "d", 0700);
        cr_assert_geq(fd, 0);
    }
    close(fd);

    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }), 0);
    cr_assert_eq(tree_remove_at(test_dir_fd(), "d"), 0);
    cr_assert_eq(faccessat(test_dir_fd(), "d", F_OK, 0), -1);
}

Test(fs, open_beneath_refuses_links_and_the_way_up) {
    test_write("t/file", "");
    cr_assert_eq(symlinkat("file", test_dir_fd(), "t/link"), 0);
    autoclose int fd = dir_open_at(test_dir_fd(), "t");

    cr_assert_eq(open_beneath(fd, "link", O_RDONLY, 0), -ELOOP);
    cr_assert_eq(open_beneath(fd, "../t/file", O_RDONLY, 0), -EXDEV);
}
