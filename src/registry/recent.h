/* Remembers the latest operation ids in a ring of fixed size, which is saved as it changes. The registry has
 * one ring for cancels and one for finished operations. */
#pragma once

#include "registry/cells.h"
#include "shared/protocol/names.h"

typedef struct RecentEntry {
    char id[ID_MAX_BYTES + 1]; /* empty in an unused cell */
    uint64_t sequence;         /* set by recent_add() */
    uint64_t realtime_usec;
    uint64_t offset, length;        /* where a finished operation's line is in the records file */
    uint64_t started_realtime_usec; /* when a finished operation began */
} RecentEntry;

typedef struct Recent {
    Cells file;
    RecentEntry *ring;
    size_t capacity;
    uint64_t next_sequence;
    void *by_id; /* a tsearch() tree of the newest entry for each id */
} Recent;

#define RECENT_CLOSED ((Recent){ .file = CELLS_CLOSED })

int recent_open(int dir_fd, const char *name, size_t capacity, Recent *ret, Error *err);
void recent_done(Recent *recent);

const RecentEntry *recent_find(const Recent *recent, const char *id);
/* Returns the entry whose id the next recent_add() will forget, or NULL if no id will be forgotten. */
const RecentEntry *recent_next_victim(const Recent *recent);
/* Adds an entry in place of the oldest. If the entry cannot be saved, the ring is unchanged. */
int recent_add(Recent *recent, RecentEntry entry);
