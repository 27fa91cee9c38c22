#include "shared/evidence/ledger.h"

static const LedgerEntry entries[STATUS_COUNT] = {
    [STATUS_OK] = { "sandbox_capability.succeeded", NULL, 200 },
    [STATUS_DENIED] = { "sandbox_capability.blocked", "forbidden", 403 },
    [STATUS_TIMEOUT] = { "sandbox_capability.failed", "request_timeout", 408 },
    [STATUS_CANCELLED] = { "sandbox_capability.cancelled", "cancelled", 409 },
    [STATUS_ERROR] = { "sandbox_capability.failed", "bad_gateway", 502 },
};

const LedgerEntry *ledger_entry(Status status) {
    return &entries[status < STATUS_COUNT ? status : STATUS_ERROR];
}
