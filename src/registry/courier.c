#include "registry/courier.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "shared/journal/search.h"
#include "shared/journal/socket.h"
#include "shared/journal/unsigned.h"

#define LIMIT_VARIABLE "HUMANWORK_SANDBOX_BACKLOG_BYTES"
#define LIMIT_DEFAULT_BYTES (64 * MIB)
#define LIMIT_MAX_BYTES GIB

#define LOST_FIELD "SANDBOX_LOST_RECORD_ID"

#define ROUND_PAUSE_SEC 1
#define STOP_WAIT_SEC 2
/* A round that has waited this long for journald goes on without it. */
#define JOURNALD_WAIT_USEC (2 * USEC_PER_SEC)
/* A round ends when it has missed this many records, so that a long outage does not make it dear. */
#define MISSES_MAX 256
/* A record that journald reads and does not store is sent again at growing intervals, up to this one. */
#define REPLAY_PAUSE_MAX_USEC (30 * USEC_PER_SEC)

struct Courier {
    Spool *spool;
    char *unsigned_dir;
    Strv own_matches;
    bool journal_unreadable;

    pthread_t thread;
    sem_t stop;
    /* This is held from adding a record to the spool until it has been sent, so that no round takes it for
     * lost in between. */
    pthread_mutex_t posting;
};

/* What one pass over the spool works with. */
typedef struct Round {
    Courier *courier;
    sd_journal *journal;
    /* This is -1 while sending is of no use, or could repeat an entry that journald has yet to read. */
    int journald_fd;
    uint64_t missed, replayed;
} Round;

static void round_done(Round *round) {
    sd_journal_close(round->journal);
    close_fd(&round->journald_fd);
}

/* Stopping journald cuts standard error off for good, so this logs through journald's socket. */
PRINTF(3, 4) static void report(const Round *round, int priority, const char *format, ...) {
    autodone(strv) Strv fields = { 0 };
    va_list args;

    va_start(args, format);
    autofree char *message = xvasprintf(format, args);
    va_end(args);
    strv_addf(&fields, "MESSAGE=%s", message);
    strv_addf(&fields, "PRIORITY=%d", priority);
    if (journald_send(round->journald_fd, &fields, now_usec() + JOURNALD_WAIT_USEC) < 0)
        log_line(priority, "%s", message);
}

/* The report of a loss takes the place of the record, so it too must be read back before the file goes. */
static int report_loss(const Round *round, const Spooled *record) {
    autodone(strv) Strv fields = { 0 };

    strv_addf(&fields, "MESSAGE=a record is lost, because its file %s in the spool is damaged or gone",
              record->name);
    strv_addf(&fields, "PRIORITY=%d", LOG_ERR);
    strv_addf(&fields, LOST_FIELD "=%s", record->record_id);
    return journald_send(round->journald_fd, &fields, now_usec() + JOURNALD_WAIT_USEC);
}

static bool is_in_journal(const Round *round, const Spooled *record) {
    autodone(strv) Strv matches = { 0 };

    if (record->lost) {
        strv_addf(&matches, LOST_FIELD "=%s", record->record_id);
        strv_addf(&matches, "_UID=%u", getuid());
    } else {
        strv_addf(&matches, "SANDBOX_RECORD_ID=%s", record->record_id);
        strv_extend(&matches, (const char *const *) round->courier->own_matches.items);
    }
    return journal_select(round->journal, &matches) >= 0 && sd_journal_next(round->journal) > 0;
}

static void replay(Round *round, Spooled *record) {
    autodone(spool_file) SpoolFile file = { 0 };

    if (round->journald_fd < 0 || now_usec() < record->replay_due_usec)
        return;
    record->replay_pause_usec = min_u64(2 * record->replay_pause_usec + USEC_PER_SEC, REPLAY_PAUSE_MAX_USEC);
    record->replay_due_usec = now_usec() + record->replay_pause_usec;

    int r = spool_read(round->courier->spool, record, &file);
    record->lost = r == -EBADMSG || r == -ENOENT;
    if (record->lost) {
        if (report_loss(round, record) < 0)
            close_fd(&round->journald_fd);
    } else if (r < 0)
        report(round, LOG_ERR, "cannot read %s in the spool: %s", record->name, strerror(-r));
    else if (journal_replay(round->journald_fd, &file.entry, now_usec() + JOURNALD_WAIT_USEC) < 0)
        close_fd(&round->journald_fd);
    else
        round->replayed++;
}

/* Deals with the oldest count records. Returns how many of them are still in the spool. */
static uint64_t deliver(Round *round, uint64_t count) {
    Spool *spool = round->courier->spool;
    Spooled *record = spool_next(spool, NULL);
    uint64_t left = count;

    for (Spooled *next; count > 0 && round->missed < MISSES_MAX; count--, record = next) {
        next = spool_next(spool, record);
        if (is_in_journal(round, record)) {
            spool_remove(spool, record);
            left--;
        } else {
            replay(round, record);
            round->missed++;
        }
    }
    return left;
}

/* Returns whether any record was sent again, in which case the next round may follow at once. */
static bool make_round(Courier *courier) {
    autodone(round) Round round = { .courier = courier, .journald_fd = -1 };
    Error err;

    pthread_mutex_lock(&courier->posting);
    uint64_t count = spool_backlog(courier->spool).records;
    pthread_mutex_unlock(&courier->posting);
    if (count == 0)
        return false;

    round.journald_fd = journald_connect(JOURNALD_SOCKET);
    if (round.journald_fd >= 0 && journald_catch_up(round.journald_fd, now_usec() + JOURNALD_WAIT_USEC) < 0)
        close_fd(&round.journald_fd);

    /* If our user was made with an id above the system range, journald keeps our entries in a file apart. */
    int r = journal_open(SD_JOURNAL_CURRENT_USER, &round.journal, &err);
    if (r < 0 && !courier->journal_unreadable)
        report(&round, LOG_ERR, "records stay in the spool: %s", err.message);
    courier->journal_unreadable = r < 0;

    spool_sync(courier->spool, r < 0 ? count : deliver(&round, count));
    if (round.replayed > 0)
        report(&round, LOG_NOTICE, "sent %" PRIu64 " record(s) to the journal again", round.replayed);
    return round.replayed > 0;
}

/* The folder is open to the service user, so nothing in it may pass for a record that we have signed. */
static void collect_unsigned(Courier *courier) {
    autoclose int dir_fd = dir_open_at(AT_FDCWD, courier->unsigned_dir);
    autodone(strv) Strv names = { 0 };

    if (dir_fd < 0 || dir_list(dir_fd, &names) < 0)
        return;
    STRV_FOREACH (name, &names) {
        autodone(spool_file) SpoolFile file = { 0 };
        if (spool_check_room(courier->spool, NULL) < 0)
            return;

        int r = spool_file_read(dir_fd, name, &file);
        if (r >= 0 && !file.entry.receipt && startswith(file.entry.record_id, UNSIGNED_ID_PREFIX)) {
            pthread_mutex_lock(&courier->posting);
            r = spool_add(courier->spool, &file.entry);
            pthread_mutex_unlock(&courier->posting);
        }
        if (r >= 0 || r == -EBADMSG)
            (void) unlinkat(dir_fd, name, 0);
    }
}

static struct timespec seconds_from_now(time_t seconds) {
    struct timespec deadline = { 0 };
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    return deadline;
}

static void *run(void *userdata) {
    Courier *courier = userdata;

    for (bool stopping = false;;) {
        spool_retry_disk(courier->spool);
        collect_unsigned(courier);
        while (make_round(courier))
            ;
        if (stopping)
            return NULL;

        struct timespec deadline = seconds_from_now(ROUND_PAUSE_SEC);
        stopping = sem_clockwait(&courier->stop, CLOCK_MONOTONIC, &deadline) == 0;
    }
}

static void courier_free(Courier *courier) {
    if (courier->spool)
        spool_free(courier->spool);
    sem_destroy(&courier->stop);
    strv_done(&courier->own_matches);
    free(courier->unsigned_dir);
    free(courier);
}

DEFINE_AUTOPTR(Courier, courier, courier_free)

static int load_limit(uint64_t *ret, Error *err) {
    const char *text = getenv(LIMIT_VARIABLE);

    *ret = LIMIT_DEFAULT_BYTES;
    if (text && *text && (parse_u64(text, ret) < 0 || *ret < SPOOL_BLOCK_BYTES || *ret > LIMIT_MAX_BYTES))
        return refuse(err, -EINVAL, LIMIT_VARIABLE " must be a number from %" PRIu64 " to %" PRIu64,
                      SPOOL_BLOCK_BYTES, LIMIT_MAX_BYTES);
    return 0;
}

int courier_start(const Settings *settings, Courier **ret, Error *err) {
    autoptr(courier) Courier *courier = new0(Courier);
    uint64_t limit_bytes;

    courier->unsigned_dir = xasprintf("%s/" UNSIGNED_RECORDS_DIR, settings->runtime_dir);
    pthread_mutex_init(&courier->posting, NULL);
    sem_init(&courier->stop, false, 0);

    int r = load_limit(&limit_bytes, err);
    if (r >= 0)
        r = journal_own_matches(&courier->own_matches, true, err);
    if (r >= 0)
        r = spool_open(SPOOL_DIR, limit_bytes, &courier->spool, err);
    if (r < 0)
        return r;

    r = pthread_create(&courier->thread, NULL, run, courier);
    if (r != 0)
        return fail(err, -r, "start the courier's thread");
    *ret = move_ptr(&courier);
    return 0;
}

void courier_stop(Courier *courier) {
    if (!courier)
        return;

    /* A thread that does not finish in time ends with the process, and leaves its records to the next. */
    struct timespec deadline = seconds_from_now(STOP_WAIT_SEC);
    sem_post(&courier->stop);
    if (pthread_clockjoin_np(courier->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        courier_free(courier);
}

Spool *courier_spool(const Courier *courier) {
    return courier->spool;
}

int courier_keep(Courier *courier, const JournalEntry *entry) {
    pthread_mutex_lock(&courier->posting);
    int r = spool_add(courier->spool, entry);
    if (r < 0)
        pthread_mutex_unlock(&courier->posting);
    return r;
}

void courier_send(Courier *courier, const JournalEntry *entry) {
    journal_offer(entry);
    pthread_mutex_unlock(&courier->posting);
}
