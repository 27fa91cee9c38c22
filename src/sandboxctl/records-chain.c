/* Gathers one session's records. The journal may have them out of order, because a record that journald
 * missed is sent again later. It may also have those of earlier sessions with the same id. */

#include "base/alloc.h"
#include "sandboxctl/records.h"
#include "shared/evidence/record.h"
#include "shared/journal/journal.h"
#include "shared/journal/unsigned.h"

typedef struct KeptEntry {
    char *text;  /* It takes a tenth of the memory that the parsed entry does. */
    char *owner; /* the part of the record id that one session's records share; NULL if it is unsigned */
    uint64_t sequence, time_ms;
} KeptEntry;

typedef struct KeptEntries {
    KeptEntry *items;
    size_t count;
} KeptEntries;

static void kept_entries_done(KeptEntries *kept) {
    for (size_t i = 0; i < kept->count; i++) {
        free(kept->items[i].text);
        free(kept->items[i].owner);
    }
    free(kept->items);
}

static void keep(const Json *entry, void *context) {
    KeptEntries *kept = context;
    const char *record_id = json_string(json_get(entry, "recordId"));
    KeptEntry *item = ARRAY_PUSH(kept->items, kept->count);

    *item = (KeptEntry){ json_to_string(entry, JSON_COMPACT),
                         .time_ms = json_u64_or(json_get(entry, "timeMs"), 0) };
    if (record_id && !startswith(record_id, UNSIGNED_ID_PREFIX))
        item->owner = xmemdup0(record_id, (size_t) (strchrnul(record_id, RECORD_ID_SEPARATOR) - record_id));
    record_session(json_get(entry, "record"), &item->sequence);
}

static int compare_sequences(const void *a, const void *b) {
    const KeptEntry *x = a, *y = b;

    if (x->sequence != y->sequence)
        return x->sequence < y->sequence ? -1 : 1;
    return (x->time_ms > y->time_ms) - (x->time_ms < y->time_ms);
}

int records_read_chain(const Invocation *inv, const char *session_id,
                       void (*visit)(const Json *entry, void *context), void *context, Error *err) {
    autodone(kept_entries) KeptEntries kept = { 0 };

    int r = records_read(
        inv,
        &(RecordsQuery){ .session_id = session_id, .last = RECORDS_ALL, .visit = keep, .context = &kept },
        err);
    if (r < 0)
        return r;

    KeptEntry latest = { 0 };
    for (size_t i = 0; i < kept.count; i++)
        if (kept.items[i].owner && kept.items[i].time_ms >= latest.time_ms)
            latest = kept.items[i];
    if (!latest.owner)
        return refuse(err, -ENOENT, "this host has no record of a session %s", session_id);

    qsort(kept.items, kept.count, sizeof *kept.items, compare_sequences);
    for (const KeptEntry *item = kept.items; item < kept.items + kept.count; item++) {
        /* A supervisor that could not reach the registry closed its session with an unsigned record. */
        if (item->owner ? !streq(item->owner, latest.owner) : item->time_ms < latest.time_ms)
            continue;
        autoptr(json) Json *entry = NULL;
        r = json_parse(item->text, strlen(item->text), JSON_LIMITS_TRUSTED, &entry, err);
        if (r < 0)
            return r;
        visit(entry, context);
    }
    return 0;
}
