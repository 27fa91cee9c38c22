#include "sandboxctl/records.h"

#include <search.h>
#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/journal/search.h"
#include "shared/journal/spool-file.h"
#include "shared/registry-client/names.h"

/* A record can be in both the spool and the journal, and in the journal twice. To show it once, we remember
 * at least this many record ids, which is more than the largest spool holds. */
#define REPEAT_WINDOW (1U << 19)

typedef struct RecordsReader {
    const RecordsQuery *query;
    void *ids, *older_ids; /* trees for tsearch() */
    size_t id_count;
    uint64_t skip; /* how many matching records are still to be skipped */
    bool counting; /* print nothing, and count the matching records in skip */
} RecordsReader;

static void reader_done(RecordsReader *reader) {
    tdestroy(reader->ids, free);
    tdestroy(reader->older_ids, free);
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool has_seen(const RecordsReader *reader, const char *record_id) {
    return tfind(record_id, &reader->ids, compare_ids) || tfind(record_id, &reader->older_ids, compare_ids);
}

/* Returns whether the id is new. A record without one is always new. */
static bool remember(RecordsReader *reader, const char *record_id) {
    if (!record_id)
        return true;
    if (has_seen(reader, record_id))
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

static bool is_wanted(const RecordsQuery *query, const Json *record) {
    return json_is(record, JSON_OBJECT) && has_value(record, "id", query->id) &&
           has_value(record, "orgId", query->org_id) && has_value(record, "runId", query->run_id) &&
           has_value(record, "status", query->status);
}

static void offer(RecordsReader *reader, const char *record_id, uint64_t time_ms, const Json *record,
                  const Json *receipt) {
    const RecordsQuery *query = reader->query;

    if (!is_wanted(query, record) || !remember(reader, record_id))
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

/* Returns NULL if text is NULL or is not JSON. */
static Json *parse_or_null(const char *text, size_t length) {
    Json *json = NULL;
    return text && json_parse(text, length, JSON_LIMITS_DEFAULT, &json, NULL) >= 0 ? json : NULL;
}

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
    offer(reader, record_id, usec / USEC_PER_MSEC, record, receipt);
}

static int open_matching(const RecordsQuery *query, sd_journal **ret, Error *err) {
    const char *const filters[][2] = {
        { "SANDBOX_OP_ID", query->id },
        { "SANDBOX_ORG_ID", query->org_id },
        { "SANDBOX_RUN_ID", query->run_id },
        { "SANDBOX_STATUS", query->status },
    };
    autoptr(journal) sd_journal *journal = NULL;
    autodone(strv) Strv matches = { 0 };

    for (size_t i = 0; i < ELEMENTS(filters); i++)
        if (filters[i][1])
            strv_addf(&matches, "%s=%s", filters[i][0], filters[i][1]);
    int r = journal_own_matches(&matches, false, err);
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

        if (!record_id || has_seen(reader, record_id))
            continue;
        if (copy->count < limit && spool_file_read(dir_fd, names.items[i], &file) < 0)
            continue;
        if (is_wanted(reader->query, file.entry.record))
            *ARRAY_PUSH(copy->files, copy->count) = file;
        else {
            spool_file_done(&file);
            remember(reader, record_id);
        }
    }
    return r == -ENOENT ? 0 : r;
}

static void offer_spool(RecordsReader *reader, const SpoolCopy *copy) {
    for (size_t i = copy->count; i-- > 0;) {
        const JournalEntry *entry = &copy->files[i].entry;
        offer(reader, entry->record_id, entry->realtime_usec / USEC_PER_MSEC, entry->record, entry->receipt);
    }
}

/* Steps back from the journal's end until the entries from there on, and the spool's, are as many records as
 * were asked for. The next entry is then the first of them. */
static int seek_latest(const RecordsReader *reader, sd_journal *journal, const SpoolCopy *waiting) {
    autodone(reader) RecordsReader counted = { 0 };
    uint64_t count = 0;

    for (size_t i = 0; i < waiting->count; i++)
        count += remember(&counted, waiting->files[i].entry.record_id);

    int r = sd_journal_seek_tail(journal);
    while (r >= 0 && (r = sd_journal_previous(journal)) > 0 && count < reader->query->last) {
        autofree char *record_id = journal_text(journal, "SANDBOX_RECORD_ID");
        count += remember(&counted, record_id);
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
static int read_host(RecordsReader *reader, Error *err) {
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

typedef struct RecordsFile {
    int fd;       /* -1 while the file does not exist */
    off_t offset; /* just after the last whole line that was read */
} RecordsFile;

static void records_file_done(RecordsFile *file) {
    close_fd(&file->fd);
}

static RecordsFile records_file_open(int dir_fd, const char *name) {
    return (RecordsFile){ .fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC) };
}

static void offer_new_lines(RecordsReader *reader, RecordsFile *file) {
    autodone(buf) Buf text = { 0 };
    if (file->fd < 0 || lseek(file->fd, file->offset, SEEK_SET) < 0 || buf_read_all(&text, file->fd) < 0)
        return;

    const char *line = buf_string(&text), *text_end = line + text.length;
    for (const char *end; (end = memchr(line, '\n', (size_t) (text_end - line))); line = end + 1) {
        autoptr(json) Json *entry = parse_or_null(line, (size_t) (end - line));
        offer(reader, json_string(json_get(entry, "recordId")), json_u64_or(json_get(entry, "timeMs"), 0),
              json_find(entry, "receipt.record"), json_get(entry, "receipt"));
        file->offset += end + 1 - line;
    }
}

static bool is_current(const RecordsFile *file, int dir_fd) {
    struct stat held, named;
    return file->fd >= 0 && fstat(file->fd, &held) == 0 && fstatat(dir_fd, RECORDS_FILE, &named, 0) == 0 &&
           held.st_ino == named.st_ino;
}

static int follow_file(RecordsReader *reader, RecordsFile *file, int dir_fd, const char *dir, Error *err) {
    autoclose int watch_fd = inotify_init1(IN_CLOEXEC);
    if (watch_fd < 0 || inotify_add_watch(watch_fd, dir, IN_MODIFY | IN_CREATE) < 0)
        return fail(err, -errno, "watch %s", dir);

    char events[4096];
    do {
        bool rotated = !is_current(file, dir_fd);
        offer_new_lines(reader, file);
        if (rotated) {
            records_file_done(file);
            *file = records_file_open(dir_fd, RECORDS_FILE);
            offer_new_lines(reader, file);
        }
    } while (TEMP_FAILURE_RETRY(read(watch_fd, events, sizeof events)) > 0);
    return fail(err, -errno, "watch %s", dir);
}

static int read_files(RecordsReader *reader, const Settings *settings, Error *err) {
    autofree char *dir = xasprintf("%s/" REGISTRY_STATE_DIR, settings->runtime_dir);
    autoclose int dir_fd = dir_make_at(AT_FDCWD, dir, 0700);
    if (dir_fd < 0)
        return fail(err, dir_fd, "open %s", dir);

    autodone(records_file) RecordsFile older = records_file_open(dir_fd, OLDER_RECORDS_FILE);
    autodone(records_file) RecordsFile latest = records_file_open(dir_fd, RECORDS_FILE);
    if (latest.fd < 0 && errno != ENOENT)
        return fail(err, -errno, "open %s/" RECORDS_FILE, dir);

    autodone(reader) RecordsReader counter = { .query = reader->query, .counting = true };
    offer_new_lines(&counter, &(RecordsFile){ .fd = older.fd });
    offer_new_lines(&counter, &(RecordsFile){ .fd = latest.fd });
    reader->skip = counter.skip - min_u64(counter.skip, reader->query->last);

    offer_new_lines(reader, &older);
    offer_new_lines(reader, &latest);
    return reader->query->follow ? follow_file(reader, &latest, dir_fd, dir, err) : 0;
}

int records_read(const Invocation *inv, const RecordsQuery *query, Error *err) {
    autodone(reader) RecordsReader reader = { .query = query };
    return inv->dev ? read_files(&reader, &inv->settings, err) : read_host(&reader, err);
}
