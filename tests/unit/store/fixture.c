#include "fixture.h"

#include "base/tree.h"

Settings settings;
StoreRules rules = { .run_max_bytes = 100, .run_max_files = 10, .run_lifetime_seconds = 3600 };
int store_fd;
Error err;

static int wait_for_no_lock(UNUSED void *context, uint64_t pause_usec) {
    return pause_usec > 0 ? WAITER_STOPPED : 0;
}

const Waiter waiter = { wait_for_no_lock };

void open_store(void) {
    settings.root = (char *) test_dir();
    store_fd = store_open(&settings, &err);
    cr_assert_geq(store_fd, 0);
}

int publish(const Strv *selections, const Checkout *checkout) {
    const Strv none = { 0 };
    const Checkout nothing = { 0 };
    autodone(batch) Batch batch = { 0 };
    autodone(transit) Transit transit = TRANSIT_CLOSED;
    autodone(run) Run run = RUN_CLOSED;
    autodone(save) Save save = { &run, &transit, &rules, &(Hash){ "" } };
    autoclose int fd = dir_make_at(test_dir_fd(), "out", 0700);

    cr_assert_eq(transit_create(store_fd, "org", "run", &transit), 0);
    cr_assert_eq(batch_list(&batch, fd, "", checkout ? checkout : &nothing, &waiter, &err), 0);
    cr_assert_eq(batch_copy(&batch, fd, &transit, &waiter, &err), 0);
    cr_assert_eq(tree_clear(fd), 0);
    cr_assert_eq(run_open(store_fd, "org", "run", RUN_CREATE, &waiter, &run, &err), 0);
    int r = save_add_outputs(&save, &(Delivery){ &batch, selections ? selections : &none, &none }, &err);
    return r < 0 ? r : save_commit(&save, &err);
}

int check_out(const Strv *selections, Checkout *ret) {
    autodone(run) Run run = RUN_CLOSED;
    autoclose int fd = dir_make_at(test_dir_fd(), "out", 0700);

    cr_assert_eq(tree_clear(fd), 0);
    (void) run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err);
    int r = checkout_select(ret, &run, selections, MISSING_FOLDER_IS_EMPTY, 100, &err);
    if (r >= 0)
        r = checkout_copy(ret, &run, fd, &waiter, &err);
    return r < 0 ? r : checkout_seal(ret, fd, &err);
}

void assert_run_holds(const char *expected) {
    autodone(run) Run run = RUN_CLOSED;
    autodone(buf) Buf text = { 0 };
    Entry entry;

    (void) run_open(store_fd, "org", "run", RUN_READ, &waiter, &run, &err);
    for (IndexCursor cursor = index_seek(&run.index, "", ""); index_next(&cursor, &entry);) {
        buf_printf(&text, "%s%s", text.length > 0 ? " " : "", entry.path);
        buf_printf(&text, "%s%s", S_ISDIR(entry.mode) ? "/" : entry.target ? ">" : "=", entry.target ?: "");
        if (S_ISREG(entry.mode))
            cr_assert_eq(file_read_at(run.files_fd, entry.path, &text), 0);
    }
    cr_assert_str_eq(buf_string(&text), expected);
}

void write_link(const char *path, const char *target) {
    cr_assert_eq(symlinkat(target, test_dir_fd(), path), 0);
}
