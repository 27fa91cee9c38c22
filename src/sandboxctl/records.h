/* Reads the records of operations and sessions from the journal and the spool, or with --dev from the
 * standalone registry's own files. */
#pragma once

#include "sandboxctl/command.h"

#define RECORDS_ALL UINT64_MAX

typedef struct RecordsQuery {
    const char *id, *org_id, *run_id, *status; /* NULL matches any */
    /* The records of sessions' openings, steps and saves are read only if one of these two is set. */
    const char *session_id; /* only the chains of sessions with this id, and their closing records */
    bool with_chains;
    uint64_t last; /* how many existing records to read, at least 1 */
    bool follow;

    /* Called with {recordId, timeMs, record, receipt} for each record, oldest first. The receipt of an
     * unsigned record is null. */
    void (*visit)(const Json *entry, void *context);
    void *context;
} RecordsQuery;

int records_read(const Invocation *inv, const RecordsQuery *query, Error *err);
/* Works like records_read() for a query that has a session_id and does not follow. It takes only the latest
 * session with that id, in the order of its chain. Returns -ENOENT if there is none. */
int records_read_chain(const Invocation *inv, const RecordsQuery *query, Error *err);
