/* What a status means to the API that sent the dispatch. STATUS_COUNT, a status that is none of ours, counts
 * as an error; so does any result whose evidence fails. */
#pragma once

#include "shared/protocol/status.h"

typedef struct LedgerEntry {
    const char *event;       /* "sandbox_capability.blocked" */
    const char *error_class; /* "forbidden"; NULL for ok */
    unsigned http_status;    /* of the API's answer to its own caller. The worker answers 200. */
} LedgerEntry;

const LedgerEntry *ledger_entry(Status status);
