/* The closing journal entry of an operation. */
#pragma once

#include "base/json.h"

#define RECORD_MESSAGE_ID "9c1f4be27a6d4e0b8f35d2a6c7e1b094"

/* record_id tells a repeated entry from a new one. */
void record_to_journal(const char *record_id, const Json *record, const Json *receipt);
/* For a record that the registry could not sign. */
void record_to_journal_unsigned(const Json *record);
