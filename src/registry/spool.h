/* The records that are not yet known to be in the journal: a folder of files, and a list of them in memory.
 *
 * Two threads use it. They take turns to add, and only the courier's walks the list and removes from it. */
#pragma once

#include <sys/queue.h>

#include "shared/journal/spool-file.h"

/* Each file counts as a whole number of these, since that is what it takes on disk. */
#define SPOOL_BLOCK_BYTES (4 * KIB)
/* Operations that are in flight when the spool fills may take it this far past its limit. Its disk must keep
 * this much free for the same reason. */
#define SPOOL_RESERVE_BYTES (16 * MIB)

typedef struct Spool Spool;

typedef struct Spooled {
    char *name;
    const char *record_id;
    uint64_t realtime_usec, bytes;
    bool synced;
    TAILQ_ENTRY(Spooled) link;

    /* These are the courier's. */
    uint64_t replay_due_usec, replay_pause_usec;
    bool lost; /* Its file is damaged or gone. */
} Spooled;

typedef struct Backlog {
    uint64_t records, bytes, limit_bytes, age_sec;
} Backlog;

int spool_open(const char *path, uint64_t limit_bytes, Spool **ret, Error *err);
void spool_free(Spool *spool);
DEFINE_AUTOPTR(Spool, spool, spool_free)

Backlog spool_backlog(Spool *spool);
/* Returns -ENOBUFS, and says why, if the record of one more operation might not be kept. */
int spool_check_room(Spool *spool, Error *err);
/* After success, the entry outlives this process. Returns -ENOBUFS if even the reserve is used up. */
int spool_add(Spool *spool, const JournalEntry *entry);

/* Returns the record that was added after this one, or for NULL the oldest. */
Spooled *spool_next(Spool *spool, const Spooled *record);
int spool_read(const Spool *spool, const Spooled *record, SpoolFile *ret);
void spool_remove(Spool *spool, Spooled *record);
/* Makes the oldest count records outlive a power cut too. */
void spool_sync(Spool *spool, uint64_t count);
/* If the last write failed, tries another, so that operations are admitted again once the disk is mended. */
void spool_retry_disk(Spool *spool);
