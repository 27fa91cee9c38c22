#include "shared/evidence/receipt.h"

#include "base/fs.h"
#include "shared/evidence/record.h"
#include "support.h"

/* The example of RFC 8410, section 10. */
#define RFC_PRIVATE "MC4CAQAwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC"
#define RFC_PUBLIC "MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE="
#define PEM(kind, body) "-----BEGIN " kind " KEY-----\n" body "\n-----END " kind " KEY-----\n"

Test(key, reads_and_writes_standard_pem) {
    SigningKey key;

    test_write("key", PEM("PRIVATE", RFC_PRIVATE));
    cr_assert_eq(signing_key_read(test_dir_fd(), "key", &key, NULL), 0);
    autofree char *pem = public_key_to_pem(&key.public);
    cr_assert_str_eq(pem, PEM("PUBLIC", RFC_PUBLIC));
}

Test(key, is_made_once_and_kept_private) {
    SigningKey first, second;
    struct stat st;

    cr_assert_eq(signing_key_load_or_create(test_dir_fd(), "key", &first, NULL), 0);
    cr_assert_eq(signing_key_load_or_create(test_dir_fd(), "key", &second, NULL), 0);
    cr_assert_arr_eq(&first, &second, sizeof first);
    cr_assert_eq(fstatat(test_dir_fd(), "key", &st, 0), 0);
    cr_assert_eq(st.st_mode & 0777, 0600);
}

Test(key, that_is_damaged_is_not_replaced) {
    autofree char *after = NULL;
    SigningKey key;

    test_write("key", "half");
    cr_assert_eq(signing_key_load_or_create(test_dir_fd(), "key", &key, NULL), -EINVAL);
    cr_assert_geq(file_read_value_at(test_dir_fd(), "key", &after), 0);
    cr_assert_str_eq(after, "half");
}

Test(keyring, takes_files_as_people_save_them) {
    static const char text[] = "\xef\xbb\xbf# first\r\n-----BEGIN PUBLIC KEY-----\r\n  " RFC_PUBLIC
                               "\r\n-----END PUBLIC KEY-----\r\n\r\nsecond\n" PEM("PUBLIC", RFC_PUBLIC);
    autodone(keyring) Keyring ring = { 0 };

    cr_assert_eq(keyring_add_pem(&ring, text, strlen(text), NULL), 0);
    cr_assert_eq(ring.count, 2);
}

Test(keyring, says_what_is_wrong_and_adds_nothing) {
    static const char *const cases[][2] = {
        { "", "no line" },
        { PEM("PRIVATE", RFC_PRIVATE), "this is a private key" },
        { PEM("PUBLIC", RFC_PUBLIC) PEM("PUBLIC", RFC_PRIVATE), "not an Ed25519 key" },
        { PEM("PUBLIC", RFC_PUBLIC "!"), "damaged" },
        { "-----BEGIN PUBLIC KEY-----\n" RFC_PUBLIC, "is missing" },
    };
    Keyring ring = { 0 };
    Error err;

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        cr_assert_eq(keyring_add_pem(&ring, cases[i][0], strlen(cases[i][0]), &err), -EINVAL);
        assert_contains(err.message, cases[i][1]);
        cr_assert_eq(ring.count, 0);
    }
}

Test(receipt, holds_only_for_its_key_record_and_purpose) {
    autodone(keyring) Keyring ring = { 0 };
    autoptr(json) Json *record = record_of_deletion("org", "run", NULL, true);
    const Json *signed_record = NULL;
    SigningKey key;

    cr_assert_eq(signing_key_generate(&key, NULL), 0);
    autoptr(json) Json *receipt = receipt_sign(&key, record);
    cr_assert_eq(receipt_check(&ring, receipt, &signed_record, NULL), -ENOKEY);

    keyring_add(&ring, &key.public);
    cr_assert_eq(receipt_check(&ring, receipt, &signed_record, NULL), 0);
    cr_assert(json_equal(signed_record, record));

    autoptr(json) Json *altered = json_copy(receipt);
    json_set_bool(json_get(altered, "record"), "deleted", false);
    cr_assert_eq(receipt_check(&ring, altered, &signed_record, NULL), -EBADMSG);

    autofree char *for_another_purpose = signature_make(&key, "another purpose", record);
    json_set_string(receipt, "signature", for_another_purpose);
    cr_assert_eq(receipt_check(&ring, receipt, &signed_record, NULL), -EBADMSG);
}
