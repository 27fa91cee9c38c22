#include "inside/archiver/decompressor.h"

#include "base/text.h"

#define GZIP_MAGIC "\x1f\x8b"
/* Tells zlib to expect gzip's header and trailer, and the largest window. */
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

static ssize_t feed_libarchive(UNUSED struct archive *raw, void *context, const void **ret_block) {
    Decompressor *d = context;

    ssize_t n = upload_read(d->upload, ret_block, &d->upload_error);
    if (n < 0)
        d->upload_fault = (int) n;
    return n < 0 ? ARCHIVE_FATAL : n;
}

static int explain_libarchive(const Decompressor *d, Error *err) {
    if (d->upload_fault < 0)
        return refuse(err, d->upload_fault, "%s", d->upload_error.message);
    return d->upload->has_ended ? refuse_cut_off(err) : refuse_damaged(err, archive_error_string(d->raw));
}

int decompressor_start(Decompressor *d, Upload *upload, Error *err) {
    struct archive_entry *only_entry;

    d->upload = upload;
    if (upload_starts_with(upload, GZIP_MAGIC))
        return inflateInit2(&d->gzip, GZIP_WINDOW_BITS) == Z_OK ? 0 : fail(err, -ENOMEM, "start zlib");

    /* A libarchive that would run an external program for a filter says so with a warning. */
    d->raw = archive_read_new();
    if (!d->raw || archive_read_support_filter_bzip2(d->raw) != ARCHIVE_OK ||
        archive_read_support_filter_xz(d->raw) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(d->raw) != ARCHIVE_OK ||
        archive_read_support_format_raw(d->raw) != ARCHIVE_OK)
        return refuse(err, -ENOSYS, "this host's libarchive was built without bzip2, xz or zstd");
    if (archive_read_open(d->raw, d, NULL, feed_libarchive, NULL) != ARCHIVE_OK ||
        archive_read_next_header(d->raw, &only_entry) != ARCHIVE_OK)
        return explain_libarchive(d, err);
    return 0;
}

static ssize_t read_with_libarchive(Decompressor *d, const void **ret_block, Error *err) {
    size_t length;
    int64_t offset;

    int r = archive_read_data_block(d->raw, ret_block, &length, &offset);
    if (d->upload_fault < 0 || (r != ARCHIVE_OK && r != ARCHIVE_EOF))
        return explain_libarchive(d, err);
    return r == ARCHIVE_EOF ? 0 : (ssize_t) length;
}

static ssize_t read_gzip(Decompressor *d, const void **ret_block, Error *err) {
    z_stream *z = &d->gzip;

    *ret_block = z->next_out = d->block;
    z->avail_out = sizeof d->block;
    while (z->avail_out == sizeof d->block) {
        if (z->avail_in == 0) {
            const void *compressed;
            ssize_t n = upload_read(d->upload, &compressed, err);
            if (n <= 0)
                return n < 0 || d->is_between_members ? n : refuse_cut_off(err);
            z->next_in = (unsigned char *) compressed;
            z->avail_in = (unsigned) n;
        }
        /* As gzip does, we ignore padding after the last member. */
        if (d->is_between_members && *z->next_in != (unsigned char) GZIP_MAGIC[0])
            return 0;

        int r = inflate(z, Z_NO_FLUSH);
        d->is_between_members = r == Z_STREAM_END;
        if (d->is_between_members)
            r = inflateReset(z);
        if (r != Z_OK)
            return refuse_damaged(err, z->msg);
    }
    return (ssize_t) (sizeof d->block - z->avail_out);
}

ssize_t decompressor_read(Decompressor *d, const void **ret_block, Error *err) {
    if (d->has_ended)
        return 0;

    ssize_t n = d->raw ? read_with_libarchive(d, ret_block, err) : read_gzip(d, ret_block, err);
    if (n < 0)
        return n;
    d->has_ended = n == 0;
    for (ssize_t i = 0; i < n && !d->gave_nonzero; i++)
        d->gave_nonzero = ((const char *) *ret_block)[i] != 0;

    d->bytes += (uint64_t) n;
    if (d->bytes > d->upload->max_bytes)
        return refuse(err, FAULT_TOO_LARGE, "the archive is larger than %s once it is decompressed",
                      format_bytes(d->upload->max_bytes).text);
    return n;
}

void decompressor_done(Decompressor *d) {
    archive_read_free(d->raw);
    inflateEnd(&d->gzip);
}
