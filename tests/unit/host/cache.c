#include "shared/host/cache.h"
#include "base/fs.h"
#include "shared/host/stamps.h"
#include "support.h"

Test(cache, an_entry_is_a_miss_for_any_other_source) {
    const CacheKey key = { "name", "ab", 2 };
    const CacheKey others[] = {
        { "name", "aa", 2 }, { "name", "a", 1 }, { "name", "abv", 3 }, { "nam", "ab", 2 }
    };
    autodone(buf) Buf value = { 0 };

    cache_put(test_dir_fd(), key, "value", 5);
    for (size_t i = 0; i < ELEMENTS(others); i++)
        cr_assert_not(cache_get(test_dir_fd(), others[i], &value), "%zu", i);
    cr_assert(cache_get(test_dir_fd(), key, &value));
    cr_assert_str_eq(value.data, "value");
}

Test(cache, an_entry_is_a_miss_once_cut_or_changed_at_any_byte) {
    const CacheKey key = { "name", "source", 6 };
    Hash file = hash_bytes("name", 4);
    autodone(buf) Buf whole = { 0 }, value = { 0 };

    cache_put(test_dir_fd(), key, "value", 5);
    cr_assert_eq(file_read_at(test_dir_fd(), hash_hex(&file), &whole), 0);
    for (size_t at = 0; at < whole.length; at++) {
        whole.data[at] ^= 1;
        const size_t lengths[] = { at, whole.length };
        for (size_t i = 0; i < ELEMENTS(lengths); i++) {
            cr_assert_eq(
                file_replace_at(test_dir_fd(), hash_hex(&file), whole.data, lengths[i], 0600, FILE_VOLATILE),
                0);
            cr_assert_not(cache_get(test_dir_fd(), key, &value), "byte %zu", at);
        }
        whole.data[at] ^= 1;
    }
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
