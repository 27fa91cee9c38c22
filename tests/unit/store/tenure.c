#include <sys/mman.h>
#include <sys/wait.h>

#include "base/tree.h"
#include "fixture.h"

static void open_roomy_store(void) {
    rules.run_max_files = 100;
    open_store();
}

TestSuite(tenure, .init = open_roomy_store);

/* A session's workspace is the folder that has its id. */
typedef struct Live {
    Tenure tenure;
    Checkout checkout;
    int fd;
    size_t changed; /* how many files its last save wrote */
} Live;

#define LIVE_CLOSED ((Live){ .tenure = TENURE_CLOSED, .fd = -1 })

static void live_done(Live *s) {
    tenure_done(&s->tenure);
    checkout_done(&s->checkout);
    close_fd(&s->fd);
}

static Strv only(char **selection) {
    return (Strv){ selection, *selection ? 1 : 0 };
}

/* The selection may be NULL. */
static int live_open(Live *s, const char *id, const char *selection) {
    const Strv checkout = only((char *[]){ (char *) selection, NULL });
    autodone(run) Run run = RUN_CLOSED;

    int r = tenure_begin(&s->tenure, store_fd, "org", "run", id, &checkout, &err);
    if (r < 0)
        return r;
    s->fd = dir_make_at(test_dir_fd(), id, 0700);
    (void) run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err);
    cr_assert_eq(checkout_select(&s->checkout, &run, &checkout, MISSING_FOLDER_IS_EMPTY, 100, &err), 0);
    cr_assert_eq(checkout_copy(&s->checkout, &run, s->fd, &waiter, &err), 0);
    return checkout_seal(&s->checkout, test_dir_fd(), &err);
}

static int live_save(Live *s) {
    autodone(batch) Batch batch = { 0 };
    autodone(transit) Transit transit = TRANSIT_CLOSED;
    autodone(run) Run run = RUN_CLOSED;
    autodone(save) Save save = { &run, &transit, &rules, &(Hash){ "" }, &s->tenure };

    int r = batch_list_live(&batch, s->fd, "", &s->checkout, &waiter, &err);
    if (r >= 0 && !batch_changes_nothing(&batch)) {
        cr_assert_eq(transit_create(store_fd, "org", "run", &transit), 0);
        cr_assert_eq(batch_copy(&batch, s->fd, &transit, &waiter, &err), 0);
        cr_assert_eq(run_open(store_fd, "org", "run", RUN_CREATE, &waiter, &run, &err), 0);
        r = save_add_outputs(&save, &(Delivery){ &batch, &s->tenure.selections, &(Strv){ 0 } }, &err);
        r = r < 0 ? r : save_commit(&save, &err);
    }
    s->changed = entries_tally(&save.changes).files;
    if (r >= 0)
        r = tenure_renew(&s->tenure, &s->checkout, &batch, &run, test_dir_fd(), true, &err);
    cr_assert_eq(batch_restore_modes(&batch, s->fd), 0);
    return r;
}

static int delete_artifact(const char *selection) {
    autodone(transit) Transit transit = TRANSIT_CLOSED;
    autodone(run) Run run = RUN_CLOSED;
    autodone(save) Save save = { &run, &transit, &rules };

    cr_assert_eq(transit_create(store_fd, "org", "run", &transit), 0);
    cr_assert_eq(run_open(store_fd, "org", "run", RUN_CHANGE, &waiter, &run, &err), 0);
    int r = save_add_deletion(&save, selection, &err);
    return r <= 0 ? r : save_commit(&save, &err);
}

static void assert_held_by(int code, const char *session_id) {
    autofree char *words = xasprintf("session %s holds", session_id);

    cr_assert_eq(code, -EEXIST);
    assert_contains(err.message, words);
}

static mode_t mode_of(const char *path) {
    struct stat st;

    cr_assert_eq(fstatat(test_dir_fd(), path, &st, AT_SYMLINK_NOFOLLOW), 0);
    return st.st_mode & 07777;
}

Test(tenure, two_sessions_cannot_hold_one_path) {
    autodone(live) Live first = LIVE_CLOSED, second = LIVE_CLOSED, third = LIVE_CLOSED;

    cr_assert_eq(live_open(&first, "first", "a/b/"), 0);
    assert_held_by(live_open(&second, "second", "a/b/"), "first");
    assert_held_by(live_open(&second, "second", "a/b/c/"), "first");
    assert_held_by(live_open(&second, "second", "a/"), "first");
    assert_held_by(live_open(&second, "second", "/"), "first");
    cr_assert_eq(live_open(&second, "second", "a/b.c/"), 0);

    live_done(&first);
    cr_assert_eq(live_open(&third, "third", "a/b/"), 0);
}

Test(tenure, others_cannot_change_what_is_held_and_can_change_the_rest) {
    autodone(live) Live s = LIVE_CLOSED;

    test_write("out/p/w/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(live_open(&s, "s", "p/w/"), 0);

    test_write("out/p/w/new", "2");
    assert_held_by(publish(NULL, NULL), "s");
    assert_held_by(delete_artifact("p/w/f"), "s");
    assert_held_by(delete_artifact("p/"), "s");
    test_write("out/p/beside", "3");
    cr_assert_eq(publish(NULL, NULL), 0);

    test_write("s/p/w/f", "4");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(delete_artifact("p/beside"), 0);
    assert_run_holds("p/ p/w/ p/w/f=4");
}

Test(tenure, a_file_cannot_take_the_place_of_a_folder_that_a_session_will_need) {
    autodone(live) Live s = LIVE_CLOSED;

    cr_assert_eq(live_open(&s, "s", "p/w/"), 0);
    test_write("out/p", "1");
    assert_held_by(publish(NULL, NULL), "s");
}

Test(tenure, an_operation_that_only_reads_what_is_held_saves_the_rest) {
    const Strv selections = only((char *[]){ "p/w/missing/", NULL });
    autodone(live) Live s = LIVE_CLOSED;
    autodone(checkout) Checkout then = { 0 };

    cr_assert_eq(live_open(&s, "s", "p/w/"), 0);
    cr_assert_eq(check_out(&selections, &then), 0);
    test_write("out/report", "1");
    cr_assert_eq(publish(&selections, &then), 0);
    assert_run_holds("p/ report=1");
    cr_assert_eq(faccessat(store_fd, "org/run/files/p/w", F_OK, 0), -1);

    test_write("s/p/w/f", "2");
    cr_assert_eq(live_save(&s), 0);
    assert_run_holds("p/ p/w/ p/w/f=2 report=1");
}

Test(tenure, a_session_holds_what_it_has_stored_until_it_deletes_it) {
    autodone(live) Live s = LIVE_CLOSED, other = LIVE_CLOSED;

    test_write("out/shared/theirs", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(live_open(&s, "s", NULL), 0);
    test_write("s/shared/ours", "2");
    test_write("s/new/f", "3");
    cr_assert_eq(live_save(&s), 0);

    assert_held_by(live_open(&other, "other", "shared/"), "s");
    test_write("out/new/g", "4");
    assert_held_by(publish(NULL, NULL), "s");
    test_write("out/shared/more", "5");
    cr_assert_eq(publish(NULL, NULL), 0);

    cr_assert_eq(tree_clear(s.fd), 0);
    cr_assert_eq(live_save(&s), 0);
    assert_run_holds("shared/ shared/more=5 shared/theirs=1");
    cr_assert_eq(live_open(&other, "other", "/"), 0);
}

Test(tenure, a_new_folder_is_shared_with_a_session_that_holds_a_part_of_it) {
    autodone(live) Live s = LIVE_CLOSED, other = LIVE_CLOSED;

    cr_assert_eq(live_open(&other, "other", "d/theirs/"), 0);
    cr_assert_eq(live_open(&s, "s", NULL), 0);
    test_write("s/d/ours", "1");
    test_write("other/d/theirs/f", "2");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(live_save(&other), 0);
    assert_run_holds("d/ d/ours=1 d/theirs/ d/theirs/f=2");

    test_write("s/d/theirs/f", "3");
    assert_held_by(live_save(&s), "other");
}

Test(tenure, a_later_save_writes_only_what_has_changed) {
    autodone(live) Live s = LIVE_CLOSED;
    struct stat st;

    cr_assert_eq(live_open(&s, "s", "w/"), 0);
    test_write("s/w/a", "1");
    test_write("s/w/b", "2");
    test_write("s/c", "3");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(s.changed, 3);
    cr_assert_eq(fstatat(s.fd, "w/b", &st, 0), 0);
    cr_assert(checkout_vouches_for(&s.checkout, entries_find(&s.checkout.entries, "w/b"), &st));

    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(s.changed, 0);
    test_write("s/w/a", "4");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(s.changed, 1);
    assert_run_holds("c=3 w/ w/a=4 w/b=2");
}

Test(tenure, a_write_through_a_mapping_that_outlives_a_save_is_seen) {
    autodone(live) Live s = LIVE_CLOSED;

    cr_assert_eq(live_open(&s, "s", NULL), 0);
    test_write("s/f", "0");
    int fd = open_beneath(s.fd, "f", O_RDWR, 0);
    char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert_neq(mapped, MAP_FAILED);
    close_fd(&fd);

    for (const char *digit = "123"; *digit; digit++) {
        *mapped = *digit;
        cr_assert_eq(live_save(&s), 0);
        assert_run_holds((char[]){ 'f', '=', *digit, '\0' });
    }
}

Test(tenure, a_save_leaves_modes_as_they_were) {
    static const struct {
        const char *path;
        mode_t mode;
    } shut[] = {
        { "s/d/e/f", 04000 }, { "s/d/e", 0 }, { "s/d", 0555 }, { "s/bad\xff/e", 0111 }, { "s", 0500 }
    };
    autodone(live) Live s = LIVE_CLOSED;

    cr_assert_eq(live_open(&s, "s", NULL), 0);
    test_write("s/d/e/f", "1");
    test_write("s/bad\xff/e/f", "2");
    for (size_t i = 0; i < 5; i++)
        cr_assert_eq(fchmodat(test_dir_fd(), shut[i].path, shut[i].mode, 0), 0);
    cr_assert_eq(live_save(&s), 0);
    assert_run_holds("d/ d/e/ d/e/f=1");

    for (size_t i = 5; i > 0; i--) {
        cr_assert_eq(mode_of(shut[i - 1].path), shut[i - 1].mode, "%s", shut[i - 1].path);
        cr_assert_eq(fchmodat(test_dir_fd(), shut[i - 1].path, 0700, 0), 0);
    }
}

Test(tenure, a_name_that_was_skipped_before_stops_no_save_until_a_stored_file_takes_it) {
    autodone(live) Live s = LIVE_CLOSED;

    cr_assert_eq(live_open(&s, "s", NULL), 0);
    test_write("s/bad\xff", "1");
    test_write("s/a", "2");
    test_write("s/b", "3");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(unlinkat(s.fd, "a", 0), 0);
    cr_assert_eq(live_save(&s), 0);

    cr_assert_eq(renameat(s.fd, "b", s.fd, "bad\xff"), 0);
    cr_assert_eq(live_save(&s), -EEXIST);
    assert_contains(err.message, "might lose \"b\"");
    assert_run_holds("b=3");
}

Test(tenure, a_deleted_run_stays_deleted_and_is_held_no_more) {
    autodone(live) Live s = LIVE_CLOSED;

    cr_assert_eq(live_open(&s, "s", "/"), 0);
    test_write("s/f", "1");
    cr_assert_eq(live_save(&s), 0);
    cr_assert_eq(store_delete_run(store_fd, "org", "run", &waiter, &err), 1);
    cr_assert(tenure_is_revoked(&s.tenure));

    test_write("out/f", "2");
    cr_assert_eq(publish(NULL, NULL), 0);
    test_write("s/f", "3");
    cr_assert_eq(live_save(&s), -EEXIST);
    assert_contains(err.message, "was deleted");
    assert_run_holds("f=2");
}

Test(tenure, a_session_that_has_died_holds_nothing) {
    autodone(live) Live s = LIVE_CLOSED;
    int status;

    pid_t child = fork();
    if (child == 0)
        _exit(tenure_begin(&s.tenure, store_fd, "org", "run", "dead", &(Strv){ (char *[]){ "/", NULL }, 1 },
                           &err));
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
    cr_assert_eq(live_open(&s, "s", "/"), 0);
}

Test(tenure, a_run_does_not_expire_under_a_session_or_just_after_it) {
    const struct timespec long_ago[] = { { 1, 0 }, { 1, 0 } };
    autodone(live) Live s = LIVE_CLOSED;

    test_write("out/f", "1");
    cr_assert_eq(publish(NULL, NULL), 0);
    cr_assert_eq(live_open(&s, "s", NULL), 0);
    cr_assert_eq(utimensat(store_fd, "org/run", long_ago, 0), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);
    live_done(&s);
    cr_assert_eq(store_expire(&settings, &rules, &err), 0);

    cr_assert_eq(utimensat(store_fd, "org/run", long_ago, 0), 0);
    cr_assert_eq(store_expire(&settings, &rules, &err), 1);
}
