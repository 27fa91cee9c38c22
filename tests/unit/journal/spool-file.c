#include "shared/journal/spool-file.h"

#include "base/fs.h"
#include "support.h"

#define NAME "00000000000000042-abc"

Test(spool_file, an_entry_is_read_as_it_was_written) {
    autoptr(json) Json *receipt = test_json("{'signature': 's', 'record': {'id': 'é\\n', 'n': 1.50}}");
    const Json *record = json_get(receipt, "record"), *const receipts[] = { receipt, NULL };

    for (size_t i = 0; i < ELEMENTS(receipts); i++) {
        autodone(spool_file) SpoolFile file = { 0 };
        cr_assert_gt(spool_file_write(test_dir_fd(), &(JournalEntry){ "abc", 42, record, receipts[i] }), 0);
        cr_assert_eq(spool_file_read(test_dir_fd(), NAME, &file), 0);
        cr_assert(streq(file.entry.record_id, "abc") && file.entry.realtime_usec == 42);
        cr_assert(json_equal(file.entry.record, record));
        cr_assert(receipts[i] ? json_equal(file.entry.receipt, receipt) : !file.entry.receipt);
    }
}

Test(spool_file, one_that_is_cut_anywhere_is_damaged) {
    autoptr(json) Json *record = test_json("{'id': 'op', 'usage': {}}");
    ssize_t size = spool_file_write(test_dir_fd(), &(JournalEntry){ "abc", 42, record });
    autoclose int fd = openat(test_dir_fd(), NAME, O_WRONLY | O_CLOEXEC);
    SpoolFile file;

    cr_assert_gt(size, 2);
    for (off_t length = size - 2; length >= 0; length--) {
        cr_assert_eq(ftruncate(fd, length), 0);
        cr_assert_eq(spool_file_read(test_dir_fd(), NAME, &file), -EBADMSG, "at %d", (int) length);
    }
    const off_t lengths_of_zeros[] = { size, MIB };
    for (size_t i = 0; i < ELEMENTS(lengths_of_zeros); i++) {
        cr_assert_eq(ftruncate(fd, lengths_of_zeros[i]), 0);
        cr_assert_eq(spool_file_read(test_dir_fd(), NAME, &file), -EBADMSG);
    }
}

Test(spool_file, a_link_a_fifo_and_a_folder_count_as_damaged) {
    SpoolFile file;

    test_write("target", "{\"record\": {}}");
    cr_assert_eq(symlinkat("target", test_dir_fd(), NAME), 0);
    cr_assert_eq(spool_file_read(test_dir_fd(), NAME, &file), -EBADMSG);
    cr_assert_eq(mkfifoat(test_dir_fd(), NAME "d", 0600), 0);
    cr_assert_eq(spool_file_read(test_dir_fd(), NAME "d", &file), -EBADMSG);
    cr_assert_eq(mkdirat(test_dir_fd(), NAME "e", 0700), 0);
    cr_assert_eq(spool_file_read(test_dir_fd(), NAME "e", &file), -EBADMSG);
}

Test(spool_file, other_names_are_not_entries) {
    const char *const names[] = { "", "lost+found", ".#1.2", "42-abc", "00000000000000042-", (NAME " copy") };
    for (size_t i = 0; i < ELEMENTS(names); i++)
        cr_assert_null(spool_file_parse_name(names[i], NULL), "%s", names[i]);
}
