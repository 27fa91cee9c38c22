#include "host/cache.h"
#include "base/fs.h"
#include "host/stamps.h"
#include "support.h"

Test(cache, an_entry_is_a_miss_once_stale_or_torn) {
    Hash source = hash_bytes("a", 1), other = hash_bytes("b", 1), file = hash_bytes("name", 4);
    autodone(buf) Buf value = { 0 };

    cache_put(test_dir_fd(), "name", &source, "value", 5);
    cr_assert_not(cache_get(test_dir_fd(), "name", &other, &value));
    cr_assert(cache_get(test_dir_fd(), "name", &source, &value));
    cr_assert_str_eq(value.data, "value");

    cr_assert_eq(file_write_value_at(test_dir_fd(), hash_hex(&file), "V"), 0);
    cr_assert_not(cache_get(test_dir_fd(), "name", &source, &value));
}

Test(cache, a_file_rewritten_at_once_gets_its_new_hash) {
    test_write("program", "0");
    autoclose int fd = openat(test_dir_fd(), "program", O_RDWR | O_CLOEXEC);

    for (const char *content = "123456789"; *content; content++) {
        Hash hash;
        cr_assert_eq(pwrite(fd, content, 1, 0), 1);
        cr_assert_eq(cache_hash_file(test_dir_fd(), "program", fd, &hash), 0);
        cr_assert_str_eq(hash.text, hash_bytes(content, 1).text);
    }
}

Test(stamps, a_file_that_appears_or_is_replaced_is_a_change) {
    autofree char *path = xasprintf("%s/file", test_dir());

    for (unsigned round = 0; round < 2; round++) {
        autodone(stamps) Stamps stamps = { 0 };
        stamps_add(&stamps, path);
        cr_assert(stamps_hold(&stamps));
        test_write("file", "same");
        cr_assert_not(stamps_hold(&stamps));
    }
}
