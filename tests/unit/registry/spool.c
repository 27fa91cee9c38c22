#include "registry/spool.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "support.h"

static Spool *open_spool(uint64_t blocks) {
    Spool *spool = NULL;
    cr_assert_eq(spool_open(test_dir(), blocks * SPOOL_BLOCK_BYTES, &spool, NULL), 0);
    return spool;
}

static int add(Spool *spool, unsigned number) {
    autoptr(json) Json *record = test_json("{'status': 'ok'}");
    char id[16];
    snprintf(id, sizeof id, "r%u", number);
    return spool_add(spool, &(JournalEntry){ id, number, record });
}

Test(spool, the_next_registry_finds_what_was_not_removed_in_order) {
    Spool *first = open_spool(100);
    for (unsigned number = 8; number < 12; number++)
        cr_assert_eq(add(first, number), 0);
    spool_remove(first, spool_next(first, spool_next(first, NULL)));
    spool_free(first);
    test_write(".#1.2", "{");
    test_write("notes", "");

    autoptr(spool) Spool *spool = open_spool(100);
    autodone(buf) Buf ids = { 0 };
    for (const Spooled *record = NULL; (record = spool_next(spool, record));)
        buf_printf(&ids, "%s ", record->record_id);
    cr_assert_str_eq(buf_string(&ids), "r8 r10 r11 ");

    Backlog backlog = spool_backlog(spool);
    cr_assert(backlog.records == 3 && backlog.bytes == 3 * SPOOL_BLOCK_BYTES && backlog.age_sec > 0);
    cr_assert_eq(faccessat(test_dir_fd(), ".#1.2", F_OK, 0), -1);
    cr_assert_eq(faccessat(test_dir_fd(), "notes", F_OK, 0), 0);
}

Test(spool, at_its_limit_it_admits_nothing_and_takes_only_the_reserve) {
    autoptr(spool) Spool *spool = open_spool(2);
    unsigned count = 0;
    Error err;

    for (; count < 2; count++) {
        cr_assert_eq(spool_check_room(spool, NULL), 0);
        cr_assert_eq(add(spool, count), 0);
    }
    cr_assert_eq(spool_check_room(spool, &err), -ENOBUFS);
    assert_contains(err.message, "2 records are waiting for the journal");

    int r;
    while ((r = add(spool, count)) == 0)
        count++;
    cr_assert(r == -ENOBUFS && count == 2 + SPOOL_RESERVE_BYTES / SPOOL_BLOCK_BYTES);

    while (count-- > 1)
        spool_remove(spool, spool_next(spool, NULL));
    cr_assert_eq(spool_check_room(spool, NULL), 0);
}

Test(spool, after_a_failed_write_it_admits_nothing_until_one_succeeds) {
    autoptr(spool) Spool *spool = open_spool(100);
    Error err;

    cr_assert_eq(mkdirat(test_dir_fd(), "00000000000000001-r1", 0700), 0);
    cr_assert_eq(add(spool, 1), -EISDIR);
    cr_assert_eq(spool_check_room(spool, &err), -ENOBUFS);
    assert_contains(err.message, "Is a directory");
    cr_assert_eq(spool_backlog(spool).records, 0);

    spool_retry_disk(spool);
    cr_assert_eq(spool_check_room(spool, NULL), 0);
}

Test(spool, only_the_oldest_are_synced) {
    autoptr(spool) Spool *spool = open_spool(100);

    cr_assert(add(spool, 1) == 0 && add(spool, 2) == 0);
    spool_sync(spool, 1);
    const Spooled *oldest = spool_next(spool, NULL);
    cr_assert(oldest->synced && !spool_next(spool, oldest)->synced);
}
