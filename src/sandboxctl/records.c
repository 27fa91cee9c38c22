#include "sandboxctl/records.h"

#include <pwd.h>
#include <sys/inotify.h>
#include <systemd/sd-journal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "shared/journal/journal.h"
#include "shared/registry-client/names.h"

/* A registry that is killed just as it writes a record writes that record again after its restart. We
 * remember this many record ids, so as to show each record once. */
#define REPEAT_WINDOW 256

typedef struct RecordsReader {
    const RecordsQuery *query;
    char *recent_ids[REPEAT_WINDOW];
    size_t seen;
    uint64_t skip; /* how many matching records are still to be skipped */
    bool counting; /* print nothing, and count the matching records in skip */
} RecordsReader;

static void reader_done(RecordsReader *reader) {
    for (size_t i = 0; i < REPEAT_WINDOW; i++)
        free(move_ptr(&reader->recent_ids[i]));
}

static bool is_repeat(RecordsReader *reader, const char *record_id) {
    for (size_t i = 0; i < REPEAT_WINDOW; i++)
        if (streq(reader->recent_ids[i], record_id))
            return true;

    char **oldest = &reader->recent_ids[reader->seen++ % REPEAT_WINDOW];
    free(*oldest);
    *oldest = record_id ? xstrdup(record_id) : NULL;
    return false;
}

static bool has_value(const Json *record, const char *key, const char *wanted) {
    return !wanted || streq(json_string(json_get(record, key)), wanted);
}

static void offer(RecordsReader *reader, const char *record_id, uint64_t time_ms, const Json *record,
                  const Json *receipt) {
    const RecordsQuery *query = reader->query;

    if (!json_is(record, JSON_OBJECT) || !has_value(record, "id", query->id) ||
        !has_value(record, "orgId", query->org_id) || !has_value(record, "runId", query->run_id) ||
        !has_value(record, "status", query->status) || is_repeat(reader, record_id))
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
    uint64_t usec = 0;

    if (json_is(receipt, JSON_OBJECT))
        json_set(receipt, "record", json_copy(record));
    (void) sd_journal_get_realtime_usec(journal, &usec);
    offer(reader, record_id, usec / USEC_PER_MSEC, record, receipt);
}

/* Any process can log with our message id, so also match on _UID, which journald sets and a sender cannot
 * forge. */
static int journal_select(sd_journal *journal, const RecordsQuery *query, Error *err) {
    static const char *const writers[] = { REGISTRY_USER, SERVICE_USER };
    const char *const filters[][2] = {
        { "SANDBOX_OP_ID", query->id },      { "SANDBOX_ORG_ID", query->org_id },
        { "SANDBOX_RUN_ID", query->run_id }, { "SANDBOX_STATUS", query->status },
        { "MESSAGE_ID", RECORD_MESSAGE_ID },
    };
    autodone(strv) Strv matches = { 0 };

    for (size_t i = 0; i < ELEMENTS(writers); i++) {
        const struct passwd *user = getpwnam(writers[i]);
        if (!user)
            return refuse(err, -ESRCH, "the sandbox is not installed here (there is no user %s); try --dev",
                          writers[i]);
        strv_addf(&matches, "_UID=%u", user->pw_uid);
    }
    for (size_t i = 0; i < ELEMENTS(filters); i++)
        if (filters[i][1])
            strv_addf(&matches, "%s=%s", filters[i][0], filters[i][1]);

    /* sd-journal silently skips the files that we may not open, which would look like an empty log. */
    if (sd_journal_next(journal) <= 0)
        return refuse(err, -EACCES,
                      "cannot read the system journal: be root, or in the group systemd-journal");

    STRV_FOREACH (match, &matches) {
        int r = sd_journal_add_match(journal, match, 0);
        if (r < 0)
            return fail(err, r, "search the journal");
    }
    return 0;
}

static int read_journal(RecordsReader *reader, Error *err) {
    __attribute__((cleanup(sd_journal_closep))) sd_journal *journal = NULL;
    const RecordsQuery *query = reader->query;

    int r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
    /* Getting the descriptor starts the watch on the journal, so that no record written from now on is
     * missed. */
    if (r >= 0 && query->follow)
        r = sd_journal_get_fd(journal);
    if (r < 0)
        return fail(err, r, "open the journal");
    r = journal_select(journal, query, err);
    if (r < 0)
        return r;

    r = sd_journal_seek_tail(journal);
    if (r >= 0)
        r = sd_journal_previous_skip(journal, min_u64(query->last, INT32_MAX));
    if (r == 0)
        r = sd_journal_seek_head(journal);

    for (; r >= 0; r = sd_journal_next(journal)) {
        if (r > 0)
            offer_journal_entry(reader, journal);
        else if (!query->follow || (r = sd_journal_wait(journal, UINT64_MAX)) < 0)
            break;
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
    return inv->dev ? read_files(&reader, &inv->settings, err) : read_journal(&reader, err);
}
