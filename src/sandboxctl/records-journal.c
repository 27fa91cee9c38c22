/* Reads records from the journal, and from the spool those that have not reached it. */

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandboxctl/records-reader.h"
#include "shared/journal/search.h"
#include "shared/journal/spool-file.h"

static char *journal_text(sd_journal *journal, const char *field) {
    size_t length, prefix = strlen(field) + 1;
    const void *data;

    if (sd_journal_get_data(journal, field, &data, &length) < 0)
        return NULL;
    return xmemdup0((const char *) data + prefix, length - prefix);
}

static Json *journal_json(sd_journal *journal, const char *field) {
    autofree char *text = journal_text(journal, field);
    return parse_or_null(text, text ? strlen(text) : 0);
}

static void offer_journal_entry(RecordsReader *reader, sd_journal *journal) {
    autofree char *record_id = journal_text(journal, "SANDBOX_RECORD_ID");
    autoptr(json) Json *record = journal_json(journal, "SANDBOX_EVIDENCE");
    autoptr(json) Json *receipt = journal_json(journal, "SANDBOX_RECEIPT");
    autofree char *made_usec = journal_text(journal, "SANDBOX_RECORD_USEC");
    uint64_t usec = 0;

    if (json_is(receipt, JSON_OBJECT))
        json_set(receipt, "record", json_copy(record));
    if (!made_usec || parse_u64(made_usec, &usec) < 0)
        (void) sd_journal_get_realtime_usec(journal, &usec);
    reader_offer(reader, record_id, usec / USEC_PER_MSEC, record, receipt);
}

static int open_matching(const RecordsQuery *query, sd_journal **ret, Error *err) {
    const char *const filters[][2] = {
        { "SANDBOX_OP_ID", query->id },      { "SANDBOX_SESSION_ID", query->session_id },
        { "SANDBOX_ORG_ID", query->org_id }, { "SANDBOX_RUN_ID", query->run_id },
        { "SANDBOX_STATUS", query->status },
    };
    autoptr(journal) sd_journal *journal = NULL;
    autodone(strv) Strv matches = { 0 };

    for (size_t i = 0; i < ELEMENTS(filters); i++)
        if (filters[i][1])
            strv_addf(&matches, "%s=%s", filters[i][0], filters[i][1]);
    int r = journal_own_matches(&matches, query->with_chains || query->session_id, err);
    if (r >= 0)
        r = journal_open(0, &journal, err);
    if (r < 0)
        return r;

    /* Getting the descriptor starts the watch on the journal, so that no record written from now on is
     * missed. */
    r = query->follow ? sd_journal_get_fd(journal) : 0;
    if (r >= 0)
        r = journal_select(journal, &matches);
    if (r < 0)
        return fail(err, r, "search the journal");
    *ret = move_ptr(&journal);
    return 0;
}

/* Records that were in the spool, newest first. */
typedef struct SpoolCopy {
    SpoolFile *files;
    size_t count;
} SpoolCopy;

static void spool_copy_done(SpoolCopy *copy) {
    for (size_t i = 0; i < copy->count; i++)
        spool_file_done(&copy->files[i]);
    free(copy->files);
}

/* Copies the latest limit records that are wanted and new. The others are never looked at again. A file that
 * cannot be read is passed over, since it is most likely one whose record has just reached the journal. */
static int copy_spool(RecordsReader *reader, uint64_t limit, SpoolCopy *copy) {
    autodone(strv) Strv names = { 0 };
    autoclose int dir_fd = dir_open_at(AT_FDCWD, SPOOL_DIR);
    int r = dir_fd < 0 ? dir_fd : dir_list(dir_fd, &names);

    for (size_t i = names.count; i-- > 0;) {
        const char *record_id = spool_file_parse_name(names.items[i], NULL);
        SpoolFile file = { 0 };

        if (!record_id || reader_has_seen(reader, record_id))
            continue;
        if (copy->count < limit && spool_file_read(dir_fd, names.items[i], &file) < 0)
            continue;
        if (query_wants(reader->query, file.entry.record))
            *ARRAY_PUSH(copy->files, copy->count) = file;
        else {
            spool_file_done(&file);
            reader_remember(reader, record_id);
        }
    }
    return r == -ENOENT ? 0 : r;
}

static void offer_spool(RecordsReader *reader, const SpoolCopy *copy) {
    for (size_t i = copy->count; i-- > 0;) {
        const JournalEntry *entry = &copy->files[i].entry;
        reader_offer(reader, entry->record_id, entry->realtime_usec / USEC_PER_MSEC, entry->record,
                     entry->receipt);
    }
}

/* Steps back from the journal's end until the entries from there on, and the spool's, are as many records as
 * were asked for. The next entry is then the first of them. */
static int seek_latest(const RecordsReader *reader, sd_journal *journal, const SpoolCopy *waiting) {
    autodone(reader) RecordsReader counted = { 0 };
    uint64_t count = 0;

    for (size_t i = 0; i < waiting->count; i++)
        count += reader_remember(&counted, waiting->files[i].entry.record_id);

    int r = sd_journal_seek_tail(journal);
    while (r >= 0 && (r = sd_journal_previous(journal)) > 0 && count < reader->query->last) {
        autofree char *record_id = journal_text(journal, "SANDBOX_RECORD_ID");
        count += reader_remember(&counted, record_id);
    }
    return r == 0 ? sd_journal_seek_head(journal) : r;
}

static int offer_journal(RecordsReader *reader, sd_journal *journal) {
    int r;
    while ((r = sd_journal_next(journal)) > 0)
        offer_journal_entry(reader, journal);
    return r;
}

/* The spool is copied first, so that a record which moves to the journal meanwhile is not missed. */
int records_read_journal(RecordsReader *reader, Error *err) {
    autoptr(journal) sd_journal *journal = NULL;
    autodone(spool_copy) SpoolCopy waiting = { 0 };

    int spool_error = copy_spool(reader, reader->query->last, &waiting);
    int r = open_matching(reader->query, &journal, err);
    if (r < 0) {
        offer_spool(reader, &waiting);
        return r;
    }
    if (spool_error < 0)
        log_warning("records that have not reached the journal are left out: open " SPOOL_DIR ": %s",
                    strerror(-spool_error));

    r = seek_latest(reader, journal, &waiting);
    if (r >= 0)
        r = offer_journal(reader, journal);
    offer_spool(reader, &waiting);

    while (r >= 0 && reader->query->follow && (r = sd_journal_wait(journal, USEC_PER_SEC)) >= 0) {
        autodone(spool_copy) SpoolCopy added = { 0 };
        (void) copy_spool(reader, UINT64_MAX, &added);
        r = offer_journal(reader, journal);
        offer_spool(reader, &added);
    }
    return r < 0 ? fail(err, r, "read the journal") : 0;
}
