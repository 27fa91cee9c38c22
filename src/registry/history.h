/* Finished operations. Their receipts are in a logbook, and memory holds only where each lies. */
#pragma once

#include "registry/logbook.h"
#include "registry/recent.h"

typedef struct HistoryLimits {
    size_t operations;
    uint64_t file_bytes;
} HistoryLimits;

typedef struct History {
    Logbook receipts;
    Recent finished;
} History;

#define HISTORY_CLOSED ((History){ .receipts = LOGBOOK_CLOSED, .finished = RECENT_CLOSED })

int history_open(History *history, int dir_fd, HistoryLimits limits, Error *err);
void history_done(History *history);

/* The entry can later be found by id, unless that is NULL. */
int history_add(History *history, const char *id, uint64_t started_realtime_usec, const char *record_id,
                const Json *receipt);
/* Returns NULL if the line has been rotated away. */
Json *history_receipt(const History *history, const RecentEntry *entry);
