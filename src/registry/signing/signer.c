#include "registry/signing/signer.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/evidence/canonical.h"
#include "shared/evidence/receipt.h"

#define KEY_FILE "receipt.key"

struct Signer {
    SigningKey key;
};

DEFINE_AUTOPTR(Signer, signer, signer_free)

/* Writing the public key syncs the disk, so a file that already holds the right key is left alone. */
static int publish_key(const PublicKey *key, int dir_fd, Error *err) {
    const char *name = path_basename(RECEIPT_PUBLIC_KEY_FILE);
    autofree char *pem = public_key_to_pem(key);
    autodone(buf) Buf present = { .limit = 4 * KIB };

    if (file_read_at(dir_fd, name, &present) >= 0 && streq(buf_string(&present), pem))
        return 0;
    return public_key_publish(key, dir_fd, name, err);
}

int signer_new(const char *key_dir, int public_dir_fd, Signer **ret, Error *err) {
    autoptr(signer) Signer *signer = new0(Signer);

    autoclose int dir_fd = dir_make_at(AT_FDCWD, key_dir, 0700);
    if (dir_fd < 0)
        return fail(err, dir_fd, "open %s", key_dir);
    int r = signing_key_load_or_create(dir_fd, KEY_FILE, &signer->key, err);
    if (r >= 0)
        r = publish_key(&signer->key.public, dir_fd, err);
    if (r < 0)
        return fail_within(err, r, "%s", key_dir);

    r = publish_key(&signer->key.public, public_dir_fd, err);
    if (r >= 0)
        *ret = move_ptr(&signer);
    return r;
}

void signer_free(Signer *signer) {
    if (signer)
        signing_key_done(&signer->key);
    free(signer);
}

Json *signer_sign(const Signer *signer, const Json *record) {
    autodone(buf) Buf text = { 0 };

    json_format_normalized(record, &text);
    autoptr(json) Json *written = json_new_verbatim(text.data);
    return receipt_sign(&signer->key, written);
}

Hash signer_record_hash(const Json *receipt) {
    const Json *written = json_get(receipt, "record");
    return hash_bytes(written->text, written->length);
}
