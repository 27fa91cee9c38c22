#include "registry/history.h"

#include "base/clock.h"
#include "shared/registry-client/names.h"

int history_open(History *history, int dir_fd, HistoryLimits limits, Error *err) {
    int r =
        logbook_open(dir_fd, RECORDS_FILE, OLDER_RECORDS_FILE, limits.file_bytes, &history->receipts, err);
    return r < 0 ? r : recent_open(dir_fd, "finished", limits.operations, &history->finished, err);
}

void history_done(History *history) {
    logbook_done(&history->receipts);
    recent_done(&history->finished);
}

int history_add(History *history, const char *id, uint64_t started_realtime_usec, const char *record_id,
                const Json *receipt) {
    uint64_t now = clock_usec(CLOCK_REALTIME);
    LogbookLine line = { 0 };

    /* Even if the line cannot be written, we still note that the operation has finished. */
    int appended =
        logbook_append(&history->receipts, &(JournalEntry){ record_id, now, .receipt = receipt }, &line);
    RecentEntry entry = { .realtime_usec = now,
                          .offset = line.offset,
                          .length = line.length,
                          .started_realtime_usec = started_realtime_usec };
    CELL_SET_TEXT(entry.id, id);
    int r = id ? recent_add(&history->finished, entry) : 0;
    return appended < 0 ? appended : r;
}

static bool is_line_of(const Json *document, const RecentEntry *entry) {
    return streq(json_string(json_find(document, "receipt.record.id")), entry->id) &&
           json_u64_or(json_get(document, "timeMs"), 0) == entry->realtime_usec / USEC_PER_MSEC;
}

Json *history_receipt(const History *history, const RecentEntry *entry) {
    LogbookLine line = { entry->offset, entry->length };

    autoptr(json) Json *latest = logbook_read(&history->receipts, line);
    if (is_line_of(latest, entry))
        return json_take(latest, "receipt");
    autoptr(json) Json *older = logbook_read_older(&history->receipts, line);
    return is_line_of(older, entry) ? json_take(older, "receipt") : NULL;
}
