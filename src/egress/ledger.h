#pragma once

#include "shared/egress-rules/wire.h"

/* Counts a ruling, and returns its entry. Once a page is full, that is one which nobody reads. */
TrafficEntry *ledger_record(Ledger *ledger, const Destination *destination, Ruling ruling);
