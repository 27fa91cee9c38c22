/* Writes a record to the journal. The registry does this, and so does a supervisor that cannot reach it. */
#pragma once

#include "base/json.h"

#define RECORD_MESSAGE_ID "9c1f4be27a6d4e0b8f35d2a6c7e1b094"

/* An entry can be written twice, and readers recognise the repeat by its record_id. receipt may be NULL. */
void record_to_journal(const char *record_id, const Json *record, const Json *receipt);
/* Writes a record that the registry could not sign. */
void record_to_journal_unsigned(const Json *record);
