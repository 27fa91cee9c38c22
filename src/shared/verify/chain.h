/* Judges a whole session: that each of its records is sound, and that they are all there, in their order,
 * from the opening to the closing.
 *
 * The records are added one at a time. Each may come as a whole result, as a bare receipt, or as a line of
 * `sandboxctl log --json`. The receipts in a closing result's payload count too, and may have come before. */
#pragma once

#include "shared/verify/verify.h"

/* The verifier keeps about 170 bytes for each record, and refuses a chain with more than this many. */
#define CHAIN_RECORDS_MAX (1U << 20)

typedef struct ChainVerifier ChainVerifier;

typedef struct ChainVerdict {
    /* As from verify_result(), with fields such as "records[3].stdout", which counts what was added from 0. A
     * field that fails in many records is named in the first only. */
    Json *findings;
    /* Every record is as a trusted key signed it, and has its place. There may still be findings about what
     * the records say. */
    bool is_whole;
    uint64_t records, steps; /* The records include the closing one. */
    /* The closing result. If only its receipt came, this is the record with that receipt. It may be NULL. */
    Json *closing;
} ChainVerdict;

/* The dispatch in `expected` is the opening's, and accept_unsigned_failure is ignored. All that it points to
 * must outlive the verifier. session_id may be NULL. */
ChainVerifier *chain_verifier_new(const Expectations *expected, const char *session_id);
void chain_verifier_free(ChainVerifier *v);
DEFINE_AUTOPTR(ChainVerifier, chain_verifier, chain_verifier_free)

void chain_verifier_add(ChainVerifier *v, const Json *item);
/* Nothing can be added afterwards. */
ChainVerdict chain_verifier_finish(ChainVerifier *v);
void chain_verdict_done(ChainVerdict *verdict);

/* The receipt, if the item is a bare receipt or a line of the log, and otherwise NULL. */
const Json *chain_item_receipt(const Json *item);
