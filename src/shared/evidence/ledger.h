/* Says what a status means to the API that sent the dispatch. An unknown status (STATUS_COUNT) counts as an
 * error, and so does any result whose evidence fails. */
#pragma once

#include "shared/protocol/status.h"

typedef struct LedgerEntry {
    const char *event;       /* "sandbox_capability.blocked" */
    const char *error_class; /* "forbidden"; NULL for ok */
    unsigned http_status;    /* for the API's answer to its own caller; the worker answers 200 */
} LedgerEntry;

const LedgerEntry *ledger_entry(Status status);
