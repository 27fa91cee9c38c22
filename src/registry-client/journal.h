/* The closing journal entry of an operation. */
#pragma once

#include "base/json.h"

/* receipt is NULL for a record that the registry could not sign. */
void record_to_journal(const Json *record, const Json *receipt);

/* The same, with the id that tells a repeated entry from a new one. */
void record_to_journal_as(const char *record_id, const Json *record, const Json *receipt);
