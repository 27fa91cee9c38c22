/* The part of the chain's verifier that looks only at numbers and hashes. */
#pragma once

#include "base/json.h"

/* Where a record was found among the items that were added. */
typedef struct Whereabouts {
    uint32_t item;
    int32_t enclosed; /* its index among the receipts in a closing result's payload, or -1 */
} Whereabouts;

/* What is kept of one record. A closing record's number is its count of records, and its `previous` is its
 * lastHash. */
typedef struct ChainEntry {
    Whereabouts where;
    uint64_t sequence;
    Hash hash, previous;
    bool is_step, is_closing;
} ChainEntry;

/* Adds a finding for a field of the record in this place. */
PRINTF(4, 5)
void find_fault_in_record(Json *findings, Whereabouts where, const char *field, const char *format, ...);
void find_fault_in_chain(Json *findings, const char *problem);

/* Adds findings unless the entries, in the order in which they came, are one whole chain. It sorts them, and
 * returns how many are left when the repeats have been removed. */
size_t check_chain_order(ChainEntry *entries, size_t count, Json *findings);
