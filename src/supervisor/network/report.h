/* Turns the proxy's ledger into fields of a result. An entry that is not well formed is left out. */
#pragma once

#include "base/json.h"
#include "shared/egress-rules/wire.h"

/* Sets "connections" and the totals. */
void report_traffic(const Ledger *ledger, Json *proxy);
Json *report_denials(const Ledger *ledger);
