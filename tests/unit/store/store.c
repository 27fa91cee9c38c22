#include "base/fs.h"
#include "base/tree.h"
#include "shared/store/batch.h"
#include "shared/store/select.h"
#include "support.h"

static Settings settings;
static StoreRules rules = { .run_max_bytes = 100, .run_max_files = 10, .run_lifetime_seconds = 3600 };
static int store_fd;
static Error err;

static void open_store(void) {
    settings.root = (char *) test_dir();
    store_fd = store_open(&settings, &err);
    cr_assert_geq(store_fd, 0);
}

TestSuite(store, .init = open_store);

/* Publishes what the test wrote below out/, and empties that. */
static int publish(const Strv *replaces, const Entries *checked_out) {
    autodone(batch) Batch batch = BATCH_EMPTY;
    autoclose int fd = dir_make_at(test_dir_fd(), "out", 0700);

    cr_assert_eq(batch_list(&batch, fd, "", &err), 0);
    cr_assert_eq(batch_copy(&batch, store_fd, fd, "", &err), 0);
    cr_assert_eq(tree_clear(fd), 0);
    return batch_publish(&batch, store_fd, &(Publication){ "org", "run", &rules, replaces, checked_out },
                         &err);
}

/* Copies the selections to out/. */
static int check_out(const Strv *selections, Entries *ret) {
    autodone(run) Run run = RUN_CLOSED;
    autoclose int fd = dir_make_at(test_dir_fd(), "out", 0700);

    (void) run_open(store_fd, "org", "run", RUN_READ, &run, &err);
    int r = run_select(&run, selections, MISSING_REFUSED, ret, &err);
    return r < 0 ? r : run_copy_out(&run, ret, fd, &err);
}

/* Describes a tree as one line of text, in the form "path=content folder/ ...". */
static void assert_run_holds(const char *expected) {
    autodone(run) Run run = RUN_CLOSED;
    autodone(entries) Entries all = { 0 };
    autodone(buf) Buf text = { 0 };

    (void) run_open(store_fd, "org", "run", RUN_READ, &run, &err);
    cr_assert_eq(run_select_all(&run, &all, &err), 0);
    for (size_t i = 0; i < all.count; i++) {
        buf_printf(&text, "%s%s%s", i > 0 ? " " : "", all.items[i].path, all.items[i].is_dir ? "/" : "=");
        if (!all.items[i].is_dir)
            cr_assert_eq(file_read_at(run.files_fd, all.items[i].path, &text), 0);
    }
    cr_assert_str_eq(buf_string(&text), expected);
}

Test(store, only_folders_and_files_with_usable_names_are_saved) {
    test_write("out/d/f", "1");
    test_write("out/bad\xff/inner", "2");
    test_write("out/.sandbox/logs/forged", "3");
    cr_assert_eq(symlinkat("/etc/passwd", test_dir_fd(), "out/link"), 0);
    cr_assert_eq(mkfifoat(test_dir_fd(), "out/fifo", 0600), 0);

    cr_assert_eq(publish(NULL, NULL), 0);
    assert_run_holds("d/ d/f=1");
}

Test(store, a_file_does_not_silently_replace_a_folder) {
    test_write("out/d/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);

    test_write("out/a", "new");
    test_write("out/d", "2");
    cr_assert_eq(publish(NULL, NULL), -EEXIST);
    assert_run_holds("d/ d/f=1");
}

Test(store, a_checkout_is_replaced_whole_and_nothing_else_is) {
    autodone(strv) Strv selections = { 0 };
    autodone(entries) Entries then = { 0 };

    test_write("out/repo/gone/f", "1");
    test_write("out/repo/turns", "2");
    test_write("out/repo.txt", "3");
    cr_assert_eq(publish(NULL, NULL), 0);

    strv_add_all(&selections, "repo/turns", "repo/");
    cr_assert_eq(check_out(&selections, &then), 0);
    cr_assert_eq(then.count, 4);
    autoclose int fd = dir_open_at(test_dir_fd(), "out/repo");
    cr_assert_eq(tree_clear(fd), 0);
    test_write("out/repo/turns/folder", "4");

    cr_assert_eq(publish(&selections, &then), 0);
    assert_run_holds("repo/ repo.txt=3 repo/turns/ repo/turns/folder=4");
}

Test(store, a_checkout_conflicts_with_a_change_and_not_with_a_look) {
    autodone(strv) Strv selections = { 0 };
    autodone(entries) Entries first = { 0 }, second = { 0 };

    strv_add(&selections, "/");
    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(check_out(&selections, &first), 0);
    cr_assert_eq(publish(&selections, &first), 0);

    cr_assert_eq(check_out(&selections, &second), 0);
    test_write("out/f", "2");
    cr_assert_eq(publish(&selections, &first), 0);

    test_write("out/f", "3");
    cr_assert_eq(publish(&selections, &second), -EEXIST);
    assert_contains(err.message, "changed \"f\"");
    assert_run_holds("f=2");
}

Test(store, a_run_fills_to_its_limit_with_or_without_its_usage_file) {
    rules.run_max_bytes = 4;
    test_write("out/a", "123");
    cr_assert_eq(publish(NULL, NULL), 0);

    for (unsigned round = 0; round < 2; round++) {
        test_write("out/b", "12");
        cr_assert_eq(publish(NULL, NULL), -EDQUOT);
        test_write("out/a", "1234");
        cr_assert_eq(publish(NULL, NULL), 0);
        cr_assert_eq(unlinkat(store_fd, "org/run/usage", 0), 0);
    }
    assert_run_holds("a=1234");
}

Test(store, a_missing_selection_is_named_even_inside_one_that_is_there) {
    autodone(strv) Strv selections = { 0 };
    autodone(entries) Entries entries = { 0 };

    test_write("out/d/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    strv_add_all(&selections, "d/", "d/typo");
    cr_assert_eq(check_out(&selections, &entries), -ENOENT);
    assert_contains(err.message, "\"d/typo\"");
}

Test(store, expiry_spares_what_is_fresh_or_held) {
    const struct timespec long_ago[] = { { 1, 0 }, { 1, 0 } };
    autodone(transit) Transit held = TRANSIT_CLOSED;
    Run run = RUN_CLOSED;

    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    test_write("runs/.staging/orphan/1", "");
    cr_assert_eq(transit_create(store_fd, &held), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);
    cr_assert_eq(faccessat(held.parent_fd, "orphan", F_OK, 0), -1);
    cr_assert_eq(faccessat(held.parent_fd, held.name, F_OK, 0), 0);

    cr_assert_eq(run_open(store_fd, "org", "run", RUN_READ, &run, &err), 0);
    cr_assert_eq(futimens(run.fd, long_ago), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);
    run_done(&run);
    cr_assert_eq(store_expire(&settings, &rules, &err), 1);
    cr_assert_eq(faccessat(store_fd, "org", F_OK, 0), -1);
}

/* What users have stored must open in every later release, so this test spells out the layout on disk. Never
 * change it. */
Test(store, format_1_opens) {
    test_write("runs/.format", "1\n");
    test_write("runs/org/run/files/d/f", "kept");
    test_write("runs/org/run/usage", "4 2\n");
    assert_run_holds("d/ d/f=kept");

    test_write("runs/.format", "2\n");
    cr_assert_eq(store_open(&settings, &err), -EPROTO);
}
