#include "base/tree.h"
#include "fixture.h"

TestSuite(store, .init = open_store);

Test(store, a_link_goes_into_the_index_and_what_cannot_be_kept_is_left_out) {
    test_write("out/d/f", "1");
    test_write("out/bad\xff/inner", "2");
    test_write("out/.sandbox/logs/forged", "3");
    write_link("out/link", "/etc/passwd");
    cr_assert_eq(mkfifoat(test_dir_fd(), "out/fifo", 0600), 0);

    cr_assert_eq(publish(NULL, NULL), 0);
    assert_run_holds("d/ d/f=1 link>/etc/passwd");
    cr_assert_eq(faccessat(store_fd, "org/run/files/link", F_OK, AT_SYMLINK_NOFOLLOW), -1);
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
    autodone(checkout) Checkout then = { 0 };

    test_write("out/repo/gone/f", "1");
    test_write("out/repo/turns", "2");
    test_write("out/repo.txt", "3");
    cr_assert_eq(publish(NULL, NULL), 0);

    strv_add_all(&selections, "repo/turns", "repo/");
    cr_assert_eq(check_out(&selections, &then), 0);
    cr_assert_eq(then.entries.count, 4);
    autoclose int fd = dir_open_at(test_dir_fd(), "out/repo");
    cr_assert_eq(tree_clear(fd), 0);
    test_write("out/repo/turns/folder", "4");

    cr_assert_eq(publish(&selections, &then), 0);
    assert_run_holds("repo/ repo.txt=3 repo/turns/ repo/turns/folder=4");
}

Test(store, a_checkout_conflicts_with_a_change_and_not_with_a_look) {
    autodone(strv) Strv selections = { 0 };
    autodone(checkout) Checkout first = { 0 }, second = { 0 };

    strv_add(&selections, "/");
    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(check_out(&selections, &second), 0);
    cr_assert_eq(check_out(&selections, &first), 0);
    cr_assert_eq(publish(&selections, &first), 0);

    test_write("out/f", "2");
    cr_assert_eq(publish(&selections, &first), 0);

    test_write("out/f", "3");
    cr_assert_eq(publish(&selections, &second), -EEXIST);
    assert_contains(err.message, "changed \"f\"");
    assert_run_holds("f=2");
}

Test(store, a_run_fills_to_its_limit_with_or_without_its_mark) {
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
    autodone(checkout) Checkout entries = { 0 };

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
    cr_assert_eq(transit_create(store_fd, "org", "run", &held), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);
    cr_assert_eq(faccessat(held.parent_fd, "orphan", F_OK, 0), -1);
    cr_assert_eq(faccessat(held.parent_fd, held.name, F_OK, 0), 0);

    cr_assert_eq(run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err), 0);
    cr_assert_eq(futimens(run.fd, long_ago), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);
    run_done(&run);
    cr_assert_eq(store_expire(&settings, &rules, &err), 1);
    cr_assert_eq(faccessat(store_fd, "org", F_OK, 0), -1);
}

Test(store, a_write_within_the_tick_of_the_checkout_is_seen) {
    autodone(strv) Strv selections = { 0 };
    const struct timespec times[] = { { 5, 0 }, { 5, 0 } };

    strv_add(&selections, "/");
    for (char content[] = "0"; *content <= '9'; ++*content) {
        autodone(checkout) Checkout then = { 0 };
        cr_assert_eq(check_out(&selections, &then), 0);
        test_write("out/f", content);
        cr_assert_eq(utimensat(test_dir_fd(), "out/f", times, 0), 0);
        cr_assert_eq(publish(&selections, &then), 0);
        assert_run_holds((char[]){ 'f', '=', *content, '\0' });
    }
}

/* A Waiter that tries to open the run as a reader, and then gives up. */
static int try_to_read(void *ret_result, UNUSED uint64_t pause_usec) {
    autodone(run) Run run = RUN_CLOSED;
    *(int *) ret_result = run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err);
    return WAITER_STOPPED;
}

Test(store, a_writer_that_waits_keeps_new_readers_out) {
    autodone(run) Run reader = RUN_CLOSED, late = RUN_CLOSED;

    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(run_open(store_fd, "org", "run", RUN_READ, &waiter, &reader, &err), 0);
    cr_assert_eq(run_open(store_fd, "org", "run", RUN_READ, &waiter, &late, &err), 0);
    run_done(&late);

    int late_result = 0;
    cr_assert_eq(
        run_open(store_fd, "org", "run", RUN_CHANGE, &(Waiter){ try_to_read, &late_result }, &late, &err),
        WAITER_STOPPED);
    cr_assert_eq(late_result, WAITER_STOPPED);
}

/* Version 0.1 deletes the mark before it writes, and knows nothing of the index. */
Test(store, links_outlive_a_writer_that_keeps_no_index_unless_it_took_their_places) {
    test_write("out/d/f", "1");
    test_write("out/gone/f", "2");
    write_link("out/d/kept", "f");
    write_link("out/d/covered", "f");
    write_link("out/gone/link", "f");
    cr_assert_eq(publish(NULL, NULL), 0);

    test_write("runs/org/run/usage", "3 5\n");
    test_write("runs/org/run/files/d/covered", "new");
    autoclose int files_fd = dir_open_at(store_fd, "org/run/files");
    cr_assert_eq(tree_remove_at(files_fd, "gone"), 0);
    assert_run_holds("d/ d/covered=new d/f=1 d/kept>f");

    test_write("runs/org/run/usage", "3 5\n");
    test_write("runs/org/run/files/d/more", "3");
    assert_run_holds("d/ d/covered=new d/f=1 d/kept>f d/more=3");
}

Test(store, a_damaged_index_is_refused_and_the_run_can_still_be_deleted) {
    autodone(run) Run run = RUN_CLOSED;

    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    autoclose int fd = open_beneath(store_fd, "org/run/index", O_WRONLY, 0);
    cr_assert_eq(ftruncate(fd, 250), 0);
    cr_assert_eq(run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err), -EBADMSG);
    assert_contains(err.message, "index is damaged");
    cr_assert_eq(store_delete_run(store_fd, "org", "run", &waiter, &err), 1);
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
