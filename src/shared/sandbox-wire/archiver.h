/* What the supervisor and tree-archiver agree on. The handler HANDLER_NAME_ARCHIVER starts that program with
 * the job's arguments, of which the first is one of the commands below. The program exits with a HANDLER_*
 * status. */
#pragma once

#include <stdint.h>

/* Takes the folder, which ends with a slash, and the most bytes and entries that the tree may have. It reads
 * the archive on standard input, and reports one JSON object:
 *   {"archiveBytes", "files", "folders", "links", "bytes", "skipped": [{"path", "type"}], "skippedTotal"} */
#define ARCHIVER_UNPACK "unpack"
/* Reads a parcel (parcel.h) on standard input, writes a tar archive to standard output, and reports the
 * archive's size in decimal. */
#define ARCHIVER_PACK "pack"
/* Reads a parcel on standard input, and reports the tar archive itself. */
#define ARCHIVER_PACK_INLINE "pack-inline"

/* The rest work on a session's live workspace. file-steps.h has their reports. */

/* Is like ARCHIVER_UNPACK, but replaces the folder. */
#define ARCHIVER_UNPACK_LIVE "unpack-live"
/* Takes the folder, and the most bytes that the report's archive may have, or 0 for standard output. */
#define ARCHIVER_PACK_LIVE "pack-live"
/* Takes the prefix, the path after which the page starts, the most entries, and 1 or 0 for each of these:
 * whether to list folders and links too, and whether to count the totals. */
#define ARCHIVER_LIST "list"
/* Takes a path, which names a folder if it ends with a slash. It reports REPORT_DELETED, or else nothing. */
#define ARCHIVER_DELETE "delete"
#define REPORT_DELETED "\n"

#define ARCHIVER_SKIPPED_LISTED 100

/* Returns the largest size that an archive may have, both as it is sent and once it is decompressed. It is
 * larger than the tree may be, because headers and padding outweigh the content of small files. */
static inline uint64_t archive_max_bytes(uint64_t tree_max_bytes) {
    return tree_max_bytes > UINT64_MAX / 4 ? UINT64_MAX : 4 * tree_max_bytes;
}
