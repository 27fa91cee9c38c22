/* Reads the records of finished operations from the journal and the spool, or with --dev from the standalone
 * registry's own file. */
#pragma once

#include "sandboxctl/command.h"

typedef struct RecordsQuery {
    const char *id, *org_id, *run_id, *status; /* NULL matches any */
    uint64_t last;                             /* how many existing records to read, at least 1 */
    bool follow;

    /* Called with {recordId, timeMs, record, receipt} for each record, oldest first. The receipt of an
     * unsigned record is null. */
    void (*visit)(const Json *entry, void *context);
    void *context;
} RecordsQuery;

int records_read(const Invocation *inv, const RecordsQuery *query, Error *err);
