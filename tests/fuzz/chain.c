/* A session's records, as `sandboxctl verify` and the library read them. */
/* Links: verify */

#include "shared/verify/chain.h"

#include <assert.h>

#include "base/json-sequence.h"
#include "fuzz.h"

static void collect(Json *value, void *values) {
    json_append(values, value);
}

/* Returns NULL if the text is refused. */
static Json *read_in_pieces(const char *text, size_t length, size_t piece) {
    autoptr(json) Json *values = json_new_array();
    autodone(json_sequence) JsonSequence sequence = { collect, values, SIZE_MAX };

    for (size_t at = 0; at < length; at += piece)
        if (json_sequence_feed(&sequence, text + at, min_u64(piece, length - at), NULL) < 0)
            return NULL;
    return json_sequence_end(&sequence, NULL) < 0 ? NULL : move_ptr(&values);
}

static ChainVerdict judge(const Json *values, const Keyring *keys) {
    autoptr(chain_verifier) ChainVerifier *v = chain_verifier_new(&(Expectations){ .keys = keys }, NULL);

    JSON_FOREACH (value, values)
        chain_verifier_add(v, value);
    return chain_verifier_finish(v);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    autoptr(json) Json *values = read_in_pieces((const char *) data, size, size);
    autoptr(json) Json *again = read_in_pieces((const char *) data, size, 1 + size % 7);
    autoptr(json) Json *document = NULL;

    assert(values ? json_equal(values, again) : !again);
    if (json_parse(data, size, JSON_LIMITS_DEFAULT, &document, NULL) >= 0)
        assert(values && json_equal(document, document->type == JSON_ARRAY ? values : values->items[0]));

    /* Without a keyring no signature is checked, so the input reaches the checks behind it. */
    autodone(chain_verdict) ChainVerdict unchecked = judge(values, NULL);
    assert(unchecked.is_whole ? unchecked.closing != NULL : unchecked.findings->count > 0);
    autodone(chain_verdict) ChainVerdict untrusted = judge(values, &(Keyring){ 0 });
    assert(!untrusted.is_whole && untrusted.findings->count > 0);
    return 0;
}
