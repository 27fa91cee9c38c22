/* What records.c shares with the two sources of records: records-journal.c for an installed host, and
 * records-files.c for the development backend. */
#pragma once

#include "sandboxctl/records.h"

typedef struct RecordsReader {
    const RecordsQuery *query;
    void *ids, *older_ids; /* trees for tsearch() */
    size_t id_count;
    uint64_t skip; /* how many matching records are still to be skipped */
    bool counting; /* print nothing, and count the matching records in skip */
} RecordsReader;

void reader_done(RecordsReader *reader);
bool reader_has_seen(const RecordsReader *reader, const char *record_id);
/* Returns whether the id is new. A record without one is always new. */
bool reader_remember(RecordsReader *reader, const char *record_id);
/* Passes the record on to the query's visitor, if it is wanted and new. */
void reader_offer(RecordsReader *reader, const char *record_id, uint64_t time_ms, const Json *record,
                  const Json *receipt);

bool query_wants(const RecordsQuery *query, const Json *record);
/* Returns NULL if text is NULL or is not JSON. */
Json *parse_or_null(const char *text, size_t length);

int records_read_journal(RecordsReader *reader, Error *err);
int records_read_files(RecordsReader *reader, const Settings *settings, Error *err);
