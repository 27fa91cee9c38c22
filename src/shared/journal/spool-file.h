/* An entry that waits on disk until it is in the journal. Each has a file to itself, which is named
 * TIME-RECORD_ID, so that the names sort by age. It holds {"receipt"}, or {"record"} if it is unsigned. */
#pragma once

#include "shared/journal/journal.h"

#define SPOOL_DIR "/var/lib/humanwork-sandbox-spool"

typedef struct SpoolFile {
    JournalEntry entry; /* points into the members below */
    char *name;
    Json *document;
} SpoolFile;

char *spool_file_name(const JournalEntry *entry);
/* Returns the record id within the name, or NULL if this is not the name of an entry's file. */
const char *spool_file_parse_name(const char *name, uint64_t *ret_realtime_usec);

/* The file appears whole or not at all, but is not synced. Returns its size. */
ssize_t spool_file_write(int dir_fd, const JournalEntry *entry);
/* Each returns -EBADMSG if the file is damaged, as it can be after a power cut. */
int spool_file_parse(const char *name, const char *text, size_t length, SpoolFile *ret);
int spool_file_read(int dir_fd, const char *name, SpoolFile *ret);
void spool_file_done(SpoolFile *file);
