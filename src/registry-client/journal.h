/* The closing journal entry of an operation. */
#pragma once

#include "base/json.h"

/* record_id tells a repeated entry from a new one. */
void record_to_journal(const char *record_id, const Json *record, const Json *receipt);
/* For a record that the registry could not sign. */
void record_to_journal_unsigned(const Json *record);
