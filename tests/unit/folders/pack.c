#include "sandboxctl/folders/pack.h"

#include <signal.h>

#include "base/fs.h"
#include "sandboxctl/folders/unpack.h"
#include "support.h"

#define LARGE_BYTES ((off_t) (8 * MIB))

static Pack scan(void) {
    Pack pack = { "from", dir_open_at(test_dir_fd(), "from") };
    Error err;

    cr_assert_eq(pack_scan(&pack, &err), 0, "%s", err.message);
    return pack;
}

/* Packs a large file, and gives it a new size once its first bytes have come through the pipe. */
static void assert_resize_fails(off_t new_bytes) {
    autodone(buf) Buf archive = { 0 };
    Error err;

    test_write("from/large", "");
    autoclose int fd = openat(test_dir_fd(), "from/large", O_WRONLY | O_CLOEXEC);
    cr_assert_eq(ftruncate(fd, LARGE_BYTES), 0);
    autodone(pack) Pack pack = scan();
    Pump pump = { pack_write, &pack };

    cr_assert_eq(pump_start(&pump, PUMP_WRITES, &err), 0);
    cr_assert_gt(buf_read(&archive, pump.fd), 0);
    cr_assert_eq(ftruncate(fd, new_bytes), 0);
    cr_assert_eq(buf_read_all(&archive, pump.fd), 0);

    cr_assert(pump.gauge.has_failed);
    cr_assert_eq(pump_finish(&pump, &err), -ESTALE);
    assert_contains(err.message, "from/large changed while it was being read");
    cr_assert_leq(archive.length, (size_t) LARGE_BYTES, "the file was padded to its full size");
}

Test(pack, a_file_that_shrinks_fails_and_is_not_padded) {
    assert_resize_fails(LARGE_BYTES / 2);
}

Test(pack, a_file_that_grows_fails) {
    assert_resize_fails(LARGE_BYTES + 1);
}

Test(pack, a_file_that_has_become_a_fifo_fails_at_once) {
    Gauge gauge = { 0 };
    Error err;

    test_write("from/file", "");
    autodone(pack) Pack pack = scan();
    cr_assert_eq(unlinkat(pack.fd, "file", 0), 0);
    cr_assert_eq(mkfifoat(pack.fd, "file", 0600), 0);

    autoclose int fd = openat(test_dir_fd(), "archive", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    cr_assert_eq(pack_write(&pack, fd, &gauge, &err), -ESTALE);
    cr_assert_eq(lseek(fd, 0, SEEK_END), 0, "an end marker was written");
}

Test(pack, the_pump_ends_when_nobody_reads) {
    Error err;

    signal(SIGPIPE, SIG_IGN);
    test_write("from/large", "");
    autoclose int fd = openat(test_dir_fd(), "from/large", O_WRONLY | O_CLOEXEC);
    cr_assert_eq(ftruncate(fd, LARGE_BYTES), 0);
    autodone(pack) Pack pack = scan();
    Pump pump = { pack_write, &pack };

    cr_assert_eq(pump_start(&pump, PUMP_WRITES, &err), 0);
    cr_assert_eq(pump_finish(&pump, &err), -EPIPE);
}

Test(pack, names_and_targets_come_back_byte_for_byte) {
    autodone(buf) Buf content = { 0 };
    char target[16] = "";
    Gauge gauge = { 0 };
    Error err;

    test_write("from/cafe\xcc\x81/caf\xc3\xa9", "text");
    cr_assert_eq(symlinkat("\xff\n", test_dir_fd(), "from/link"), 0);
    autodone(pack) Pack pack = scan();
    Pump pump = { pack_write, &pack };
    autoclose int to_fd = dir_make_at(test_dir_fd(), "to", 0700);
    autodone(merge) LocalMerge merge = { "to", to_fd };

    cr_assert_eq(pump_start(&pump, PUMP_WRITES, &err), 0);
    cr_assert_eq(unpack_read(&(Unpack){ &merge, "" }, pump.fd, &gauge, &err), 0, "%s", err.message);
    cr_assert_eq(pump_finish(&pump, &err), 0, "%s", err.message);
    cr_assert_eq(merge_finish(&merge, &err), 0, "%s", err.message);

    cr_assert_eq(file_read_at(to_fd, "cafe\xcc\x81/caf\xc3\xa9", &content), 0);
    cr_assert_str_eq(content.data, "text");
    cr_assert_eq(readlinkat(to_fd, "link", target, sizeof target), 2);
    cr_assert_str_eq(target, "\xff\n");
    cr_assert_eq(pack.total_bytes, 4);
    cr_assert_eq(gauge.done_bytes, 4);
}
