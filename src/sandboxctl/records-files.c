/* Reads records from the standalone registry's two logbooks: that of operations, and that of sessions'
 * chains. */

#include <stdio.h>
#include <sys/inotify.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandboxctl/records-reader.h"
#include "shared/registry-client/names.h"

/* A place in one logbook, which moves from the older file to the latest, and on to each new one. */
typedef struct Bookmark {
    int dir_fd;
    const char *name;
    const char *needle; /* A line that lacks this text is not worth parsing. It may be NULL. */
    FILE *file;         /* NULL while there is no such file */
    Json *entry;        /* the next one, if it has been read */
    char *line;
    size_t allocated;
} Bookmark;

static void bookmark_done(Bookmark *mark) {
    if (mark->file)
        fclose(mark->file);
    json_free(mark->entry);
    free(mark->line);
}

static FILE *open_stream(int dir_fd, const char *name) {
    autoclose int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (file)
        move_fd(&fd);
    return file;
}

static bool is_latest(const Bookmark *mark) {
    struct stat held, named;
    return mark->file && fstat(fileno(mark->file), &held) == 0 &&
           fstatat(mark->dir_fd, mark->name, &named, 0) == 0 && held.st_ino == named.st_ino;
}

/* Reads the next entry of the open file. A line that is still being written is left for later. */
static bool read_entry(Bookmark *mark) {
    ssize_t length = 0;

    while (mark->file && !mark->entry && (length = getline(&mark->line, &mark->allocated, mark->file)) > 0 &&
           mark->line[length - 1] == '\n')
        if (!mark->needle || strstr(mark->line, mark->needle))
            mark->entry = parse_or_null(mark->line, (size_t) length);

    if (mark->file && !mark->entry) {
        clearerr(mark->file);
        (void) fseeko(mark->file, length > 0 ? -length : 0, SEEK_CUR);
    }
    return mark->entry;
}

/* Gives the next entry without passing it, or NULL if there is none yet. A file that has been rotated is read
 * once more, since it may have grown just before. */
static const Json *peek(Bookmark *mark) {
    if (!mark->name || read_entry(mark) || is_latest(mark) || read_entry(mark))
        return mark->entry;

    FILE *latest = open_stream(mark->dir_fd, mark->name);
    if (!latest)
        return NULL;
    if (mark->file)
        fclose(mark->file);
    mark->file = latest;
    read_entry(mark);
    return mark->entry;
}

typedef struct Bookmarks {
    Bookmark operations, chains; /* The second has no name unless the query wants such records. */
} Bookmarks;

static void bookmarks_done(Bookmarks *marks) {
    bookmark_done(&marks->operations);
    bookmark_done(&marks->chains);
}

static Bookmarks bookmarks_start(int dir_fd, const RecordsQuery *query) {
    Bookmarks marks = { { dir_fd, RECORDS_FILE, query->session_id,
                          open_stream(dir_fd, OLDER_RECORDS_FILE) } };

    if (query->with_chains || query->session_id)
        marks.chains = (Bookmark){ dir_fd, CHAIN_RECORDS_FILE, query->session_id,
                                   open_stream(dir_fd, OLDER_CHAIN_RECORDS_FILE) };
    return marks;
}

static uint64_t time_of(const Json *entry) {
    return json_u64_or(json_get(entry, "timeMs"), 0);
}

/* Merges the two logbooks by time. A session's closing record is an operation's and must come after its
 * chain, so the operations are looked at first, and the chains win a tie. */
static void offer_new_lines(RecordsReader *reader, Bookmarks *marks) {
    for (;;) {
        const Json *operation = peek(&marks->operations), *chained = peek(&marks->chains);
        if (!operation && !chained)
            return;

        Bookmark *next = chained && (!operation || time_of(chained) <= time_of(operation))
                             ? &marks->chains
                             : &marks->operations;
        autoptr(json) Json *entry = move_ptr(&next->entry);
        reader_offer(reader, json_string(json_get(entry, "recordId")), time_of(entry),
                     json_find(entry, "receipt.record"), json_get(entry, "receipt"));
    }
}

static int follow(RecordsReader *reader, Bookmarks *marks, const char *dir, Error *err) {
    autoclose int watch_fd = inotify_init1(IN_CLOEXEC);
    if (watch_fd < 0 || inotify_add_watch(watch_fd, dir, IN_MODIFY | IN_CREATE) < 0)
        return fail(err, -errno, "watch %s", dir);

    char events[4096];
    do
        offer_new_lines(reader, marks);
    while (TEMP_FAILURE_RETRY(read(watch_fd, events, sizeof events)) > 0);
    return fail(err, -errno, "watch %s", dir);
}

static uint64_t count_wanted(int dir_fd, const RecordsQuery *query) {
    autodone(reader) RecordsReader counter = { .query = query, .counting = true };
    autodone(bookmarks) Bookmarks marks = bookmarks_start(dir_fd, query);

    offer_new_lines(&counter, &marks);
    return counter.skip;
}

int records_read_files(RecordsReader *reader, const Settings *settings, Error *err) {
    const RecordsQuery *query = reader->query;
    autofree char *dir = xasprintf("%s/" REGISTRY_STATE_DIR, settings->runtime_dir);
    autoclose int dir_fd = dir_make_at(AT_FDCWD, dir, 0700);
    if (dir_fd < 0)
        return fail(err, dir_fd, "open %s", dir);
    if (faccessat(dir_fd, RECORDS_FILE, R_OK, 0) < 0 && errno != ENOENT)
        return fail(err, -errno, "open %s/" RECORDS_FILE, dir);

    autodone(bookmarks) Bookmarks marks = bookmarks_start(dir_fd, query);
    uint64_t count = query->last == RECORDS_ALL ? 0 : count_wanted(dir_fd, query);
    reader->skip = count - min_u64(count, query->last);

    offer_new_lines(reader, &marks);
    return query->follow ? follow(reader, &marks, dir, err) : 0;
}
