#include "sandboxctl/records.h"

#include <search.h>

#include "base/alloc.h"
#include "sandboxctl/records-reader.h"
#include "shared/evidence/record.h"

/* A record can be in both the spool and the journal, and in the journal twice. To show it once, we remember
 * at least this many record ids, which is more than the largest spool holds. */
#define REPEAT_WINDOW (1U << 19)

void reader_done(RecordsReader *reader) {
    tdestroy(reader->ids, free);
    tdestroy(reader->older_ids, free);
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(a, b);
}

bool reader_has_seen(const RecordsReader *reader, const char *record_id) {
    return tfind(record_id, &reader->ids, compare_ids) || tfind(record_id, &reader->older_ids, compare_ids);
}

bool reader_remember(RecordsReader *reader, const char *record_id) {
    if (!record_id)
        return true;
    if (reader_has_seen(reader, record_id))
        return false;

    if (++reader->id_count % REPEAT_WINDOW == 0) {
        tdestroy(reader->older_ids, free);
        reader->older_ids = move_ptr(&reader->ids);
    }
    if (!tsearch(xstrdup(record_id), &reader->ids, compare_ids))
        abort();
    return true;
}

static bool has_value(const Json *record, const char *key, const char *wanted) {
    return !wanted || streq(json_string(json_get(record, key)), wanted);
}

bool query_wants(const RecordsQuery *query, const Json *record) {
    if (query->session_id ? !streq(record_session(record, NULL), query->session_id)
                          : record_is_chained(record) && !query->with_chains)
        return false;
    return json_is(record, JSON_OBJECT) && has_value(record, "id", query->id) &&
           !(query->id && record_is_chained(record)) && has_value(record, "orgId", query->org_id) &&
           has_value(record, "runId", query->run_id) && has_value(record, "status", query->status);
}

void reader_offer(RecordsReader *reader, const char *record_id, uint64_t time_ms, const Json *record,
                  const Json *receipt) {
    const RecordsQuery *query = reader->query;

    if (!query_wants(query, record) || !reader_remember(reader, record_id))
        return;
    if (reader->counting || reader->skip > 0) {
        reader->skip = reader->counting ? reader->skip + 1 : reader->skip - 1;
        return;
    }

    autoptr(json) Json *entry = json_new_object();
    json_set_string(entry, "recordId", record_id);
    json_set_u64(entry, "timeMs", time_ms);
    json_set(entry, "record", json_copy(record));
    json_set(entry, "receipt", json_copy(receipt));
    query->visit(entry, query->context);
}

Json *parse_or_null(const char *text, size_t length) {
    Json *json = NULL;
    return text && json_parse(text, length, JSON_LIMITS_DEFAULT, &json, NULL) >= 0 ? json : NULL;
}

int records_read(const Invocation *inv, const RecordsQuery *query, Error *err) {
    autodone(reader) RecordsReader reader = { .query = query };
    return inv->dev ? records_read_files(&reader, &inv->settings, err) : records_read_journal(&reader, err);
}
