#include "registry/recent.h"

#include <search.h>

#include "base/alloc.h"

/* An entry starts with its id, so a plain string serves as a key. */
static int compare_ids(const void *a, const void *b) {
    return strcmp(a, b);
}

static void keep_entry(UNUSED void *entry) {
}

static void index_entry(Recent *recent, RecentEntry *entry) {
    RecentEntry **node = tsearch(entry, &recent->by_id, compare_ids);
    if (!node)
        abort();
    if ((*node)->sequence < entry->sequence)
        *node = entry;
}

int recent_open(int dir_fd, const char *name, size_t capacity, Recent *ret, Error *err) {
    Recent recent = { .capacity = capacity };
    int r = cells_open(dir_fd, name, sizeof(RecentEntry), &recent.file, err);
    if (r < 0)
        return r;

    recent.ring = xcalloc(capacity, sizeof *recent.ring);
    for (size_t i = 0; i < min_u64(capacity, recent.file.written); i++) {
        RecentEntry entry;
        cells_read(&recent.file, i, &entry);
        CELL_END_TEXT(entry.id);
        if (!id_is_valid(entry.id))
            continue;
        recent.ring[i] = entry;
        recent.next_sequence = max_u64(recent.next_sequence, entry.sequence + 1);
        index_entry(&recent, &recent.ring[i]);
    }
    *ret = recent;
    return 0;
}

void recent_done(Recent *recent) {
    tdestroy(recent->by_id, keep_entry);
    free(recent->ring);
    cells_done(&recent->file);
    *recent = RECENT_CLOSED;
}

const RecentEntry *recent_find(const Recent *recent, const char *id) {
    RecentEntry **node = tfind(id, &recent->by_id, compare_ids);
    return node ? *node : NULL;
}

const RecentEntry *recent_next_victim(const Recent *recent) {
    const RecentEntry *oldest = &recent->ring[recent->next_sequence % recent->capacity];
    return recent_find(recent, oldest->id) == oldest ? oldest : NULL;
}

int recent_add(Recent *recent, RecentEntry entry) {
    size_t index = recent->next_sequence % recent->capacity;

    entry.sequence = recent->next_sequence;
    int r = cells_write(&recent->file, index, &entry);
    if (r < 0)
        return r;

    if (recent_next_victim(recent))
        tdelete(&recent->ring[index], &recent->by_id, compare_ids);
    recent->ring[index] = entry;
    recent->next_sequence++;
    index_entry(recent, &recent->ring[index]);
    return 0;
}
