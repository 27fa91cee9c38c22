/* Gives the bytes of a tar archive from an upload that is plain, or compressed with gzip, bzip2, xz or zstd.
 *
 * This is a step of its own because a tar reader stops at the archive's end mark, and so would never see that
 * the compressed data after it is cut off or fails its checksum. zlib reads gzip, since libarchive does not
 * check gzip's checksum. libarchive reads the others. */
#pragma once

#include <archive.h>
#include <zlib.h>

#include "inside/archiver/upload.h"

typedef struct Decompressor {
    Upload *upload;
    uint64_t bytes;    /* given out so far */
    bool has_ended;    /* decompressor_read() has returned 0. */
    bool gave_nonzero; /* Some byte that was given out is not zero. */

    struct archive *raw; /* NULL for gzip */
    int upload_fault;    /* what upload_read() returned when it failed inside libarchive */
    Error upload_error;

    z_stream gzip;
    bool is_between_members; /* A gzip file may be several, one after another. */
    unsigned char block[256 * KIB];
} Decompressor;

int decompressor_start(Decompressor *decompressor, Upload *upload, Error *err);
/* Returns the length of the next block, which lasts until the next call, or 0 at the end. */
ssize_t decompressor_read(Decompressor *decompressor, const void **ret_block, Error *err);
void decompressor_done(Decompressor *decompressor);
