#include "registry/history.h"

#include <stdio.h>

#include "base/fs.h"
#include "shared/registry-client/names.h"
#include "support.h"

#define CAPACITY 16

static const HistoryLimits limits = { .operations = 64, .file_bytes = 1000 };

/* The model is a plain list of all that was ever added. */
Test(recent, holds_the_latest_additions_across_restarts) {
    autodone(recent) Recent recent = RECENT_CLOSED;
    uint64_t seed = 3, added[1000];

    for (size_t n = 0; n < ELEMENTS(added); n++) {
        if (n == 0 || test_random(&seed) % 20 == 0) {
            recent_done(&recent);
            cr_assert_eq(recent_open(test_dir_fd(), "ids", CAPACITY, &recent, NULL), 0);
        }
        RecentEntry entry = { .offset = n };
        added[n] = test_random(&seed) % 24;
        snprintf(entry.id, sizeof entry.id, "op_%d", (int) added[n]);
        cr_assert_eq(recent_add(&recent, entry), 0);

        for (uint64_t id = 0; id < 24; id++) {
            size_t expected = SIZE_MAX;
            for (size_t i = n < CAPACITY ? 0 : n + 1 - CAPACITY; i <= n; i++)
                expected = added[i] == id ? i : expected;
            snprintf(entry.id, sizeof entry.id, "op_%d", (int) id);
            const RecentEntry *found = recent_find(&recent, entry.id);
            if ((found ? found->offset : SIZE_MAX) != expected)
                cr_assert_fail("%s after %zu additions", entry.id, n + 1);
        }
    }
}

Test(recent, what_cannot_be_saved_is_not_added) {
    autodone(recent) Recent recent = RECENT_CLOSED;
    cr_assert_eq(recent_open(test_dir_fd(), "ids", CAPACITY, &recent, NULL), 0);

    close_fd(&recent.file.fd);
    recent.file.fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    cr_assert_eq(recent_add(&recent, (RecentEntry){ .id = "op_1" }), -ENOSPC);
    cr_assert_null(recent_find(&recent, "op_1"));
}

static void add(History *history, const char *id) {
    autoptr(json) Json *receipt = json_new_object();
    json_set_string(json_set_object(receipt, "record"), "id", id);
    cr_assert_eq(history_add(history, id, 0, "token", receipt), 0);
}

static bool has_receipt(const History *history, const char *id) {
    const RecentEntry *entry = recent_find(&history->finished, id);
    cr_assert_not_null(entry);
    autoptr(json) Json *receipt = history_receipt(history, entry);
    cr_assert(!receipt || streq(json_string(json_find(receipt, "record.id")), id));
    return receipt;
}

Test(history, rotation_bounds_the_files_and_never_gives_another_record) {
    autodone(history) History history = HISTORY_CLOSED;
    cr_assert_eq(history_open(&history, test_dir_fd(), limits, NULL), 0);

    for (int i = 10; i < 70; i++) {
        autofree char *id = xasprintf("op_%d", i);
        add(&history, id);
    }
    cr_assert(has_receipt(&history, "op_69"));
    cr_assert(has_receipt(&history, "op_59"));
    cr_assert_not(has_receipt(&history, "op_10"));

    struct stat st;
    cr_assert_eq(fstatat(test_dir_fd(), OLDER_RECORDS_FILE, &st, 0), 0);
    cr_assert_leq((uint64_t) st.st_size, limits.file_bytes);
}

Test(history, a_line_that_was_cut_short_is_dropped) {
    autodone(history) History history = HISTORY_CLOSED;
    autodone(buf) Buf text = { 0 };

    test_write(RECORDS_FILE, "{}\n{\"version\":1,\"torn");
    cr_assert_eq(history_open(&history, test_dir_fd(), limits, NULL), 0);
    add(&history, "op_1");

    cr_assert(has_receipt(&history, "op_1"));
    cr_assert_geq(file_read_at(test_dir_fd(), RECORDS_FILE, &text), 0);
    cr_assert(startswith(text.data, "{}\n{\"version\":1,\"recordId\""));
}
