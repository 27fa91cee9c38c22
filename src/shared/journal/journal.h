/* A record as an entry of the journal. The registry sends these, and so does a supervisor that cannot reach
 * it. */
#pragma once

#include "base/json.h"

#define RECORD_MESSAGE_ID "9c1f4be27a6d4e0b8f35d2a6c7e1b094"
/* The records of a session's opening, steps and saves have an id of their own, so that a reader who asks for
 * operations never gets a step. */
#define CHAIN_MESSAGE_ID "b626f3fdc6ce42178b5d3584d926873d"

/* Such a record's id is that of the session's closing record, then this, and then its sequence number. */
#define RECORD_ID_SEPARATOR '.'

/* An entry can be sent twice, and readers recognise the repeat by its record_id. */
typedef struct JournalEntry {
    const char *record_id;
    uint64_t realtime_usec; /* when the record was made */
    const Json *record;
    const Json *receipt; /* NULL if the record is unsigned */
} JournalEntry;

/* Sends the entry if journald's socket has room for it now. Nothing says whether it arrives. */
void journal_offer(const JournalEntry *entry);
/* Sends an entry that did not arrive the first time. fd is from journald_connect(). */
int journal_replay(int fd, const JournalEntry *entry, uint64_t deadline_usec);
