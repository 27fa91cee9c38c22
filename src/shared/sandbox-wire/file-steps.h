/* What the supervisor and the handlers agree on for a session's file steps, which work on the live
 * /workspace/output. Other steps can tamper with these handlers, so their reports are checked. */
#pragma once

#include <stdint.h>

/* What is being written or deleted has a name that is this and the pid of its handler. No artifact can have
 * such a name, and a session's saves and listings pass over it. */
#define DRAFT_PREFIX ".draft\001"

/* Stands in a job's arguments for a mode or a time that the caller left out. */
#define ARGUMENT_ABSENT "-"

/* Where the bytes of a read go: to standard output, or into the report. */
#define TO_PIPE "pipe"
#define TO_REPORT "report"

/* The report of HANDLER_NAME_READ_LIVE starts with this, once the file is open. */
typedef struct ReadExtent {
    uint64_t bytes;       /* of the part that is read */
    uint64_t total_bytes; /* of the file */
} ReadExtent;

/* The report of ARCHIVER_PACK_LIVE is one byte once the folder is open, then the archive unless that is
 * piped, and then this. */
typedef struct PackedTree {
    uint64_t archive_bytes, entries, files, bytes;
} PackedTree;

/* The report of ARCHIVER_LIST is a parcel (parcel.h) without the content of files, and then this. */
typedef struct ListedPage {
    uint64_t total, total_bytes; /* of all that has the prefix, if they were asked for */
    uint64_t has_more;
} ListedPage;

/* A page ends early once its report is this large, which only very long paths and targets make it. */
#define PAGE_MAX_BYTES (8 << 20)
