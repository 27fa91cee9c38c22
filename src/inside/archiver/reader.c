#include "inside/archiver/reader.h"

#include <archive_entry.h>

#include "base/alloc.h"
#include "inside/archiver/decompressor.h"
#include "inside/archiver/zip.h"

/* A tar archive ends with two blocks of zeros. */
#define TAR_END_MARK_BYTES 1024

struct ArchiveReader {
    Upload upload;
    struct archive *archive;
    char *name; /* of the current entry */

    bool is_zip;
    Zip zip;

    Decompressor decompressor;
    int decompressor_fault; /* what decompressor_read() returned when it failed inside libarchive */
    Error decompressor_error;
};

static int refuse_unknown_format(Error *err) {
    return refuse(err, FAULT_BAD_ARCHIVE,
                  "the content is not an archive, or is damaged at its start; send a zip, or a tar that is "
                  "plain or compressed with gzip, bzip2, xz or zstd");
}

static ssize_t feed_tar(UNUSED struct archive *archive, void *context, const void **ret_block) {
    ArchiveReader *r = context;

    ssize_t n = decompressor_read(&r->decompressor, ret_block, &r->decompressor_error);
    if (n < 0)
        r->decompressor_fault = (int) n;
    return n < 0 ? ARCHIVE_FATAL : n;
}

/* Says why libarchive failed. It asks for more only when it needs more, so if it met the end of the data, the
 * archive is cut off. */
static int explain(const ArchiveReader *r, Error *err) {
    if (r->decompressor_fault < 0)
        return refuse(err, r->decompressor_fault, "%s", r->decompressor_error.message);
    return r->decompressor.has_ended ? refuse_cut_off(err)
                                     : refuse_damaged(err, archive_error_string(r->archive));
}

/* libarchive would turn names into Unicode's composed form, where tar and unzip keep their bytes. That would
 * rename files, and could give two of them one name. It has no option against this. But it keeps one
 * converter for each pair of character sets, and the one that this makes leaves names alone. */
static void keep_names_as_they_are(struct archive *archive) {
    struct archive_entry *entry = archive_entry_new2(archive);
    if (!entry)
        abort();
    archive_entry_copy_pathname(entry, "a");
    (void) archive_entry_pathname_utf8(entry);
    archive_entry_free(entry);
}

static int open_tar(ArchiveReader *r, Error *err) {
    int code = decompressor_start(&r->decompressor, &r->upload, err);
    if (code < 0)
        return code;
    if (archive_read_support_format_tar(r->archive) != ARCHIVE_OK ||
        archive_read_open(r->archive, r, NULL, feed_tar, NULL) != ARCHIVE_OK)
        return r->decompressor_fault < 0 ? explain(r, err) : refuse_unknown_format(err);
    return 0;
}

int reader_open(uint64_t max_bytes, ArchiveReader **ret, Error *err) {
    autoptr(reader) ArchiveReader *r = new0(ArchiveReader);

    r->zip.fd = -1;
    r->archive = archive_read_new();
    if (!r->archive)
        abort();
    keep_names_as_they_are(r->archive);

    int code = upload_start(&r->upload, max_bytes, err);
    if (code < 0)
        return code;
    r->is_zip = zip_is_recognised(&r->upload);
    code = r->is_zip ? zip_open(&r->zip, &r->upload, r->archive, err) : open_tar(r, err);
    if (code >= 0)
        *ret = move_ptr(&r);
    return code;
}

/* libarchive also ends a tar archive without complaint where the data stops between two entries. */
static int finish_tar(ArchiveReader *r, Error *err) {
    bool starts_with_end_mark = archive_filter_bytes(r->archive, 0) <= TAR_END_MARK_BYTES;
    const void *ignored;
    ssize_t n;

    if (r->decompressor_fault < 0 || r->decompressor.has_ended)
        return explain(r, err);
    while ((n = decompressor_read(&r->decompressor, &ignored, err)) > 0)
        continue;
    while (n >= 0 && !r->upload.has_ended)
        n = upload_read(&r->upload, &ignored, err);
    if (n < 0)
        return (int) n;

    /* A disk image starts with zeros too, and must not pass for an empty archive. */
    return starts_with_end_mark && r->decompressor.gave_nonzero ? refuse_unknown_format(err) : 0;
}

static int take_name(ArchiveReader *r, const char *name, Error *err) {
    free(move_ptr(&r->name));
    if (r->is_zip)
        return zip_decode_name(&r->zip, name, &r->name, err);
    r->name = xstrdup(name);
    return 0;
}

static mode_t mode_of(const ArchiveReader *r, struct archive_entry *entry) {
    mode_t mode = r->is_zip ? zip_decode_mode(&r->zip, archive_entry_mode(entry)) : archive_entry_mode(entry);

    /* A final slash makes a folder. libarchive misses that in a name which it could not decode. */
    return S_ISREG(mode) && endswith(r->name, "/") ? S_IFDIR | (mode & ALLPERMS) | 0111 : mode;
}

int reader_next(ArchiveReader *r, ArchiveEntry *ret, Error *err) {
    struct archive_entry *entry;

    int status = archive_read_next_header(r->archive, &entry);
    if (status == ARCHIVE_EOF)
        return r->is_zip ? 0 : finish_tar(r, err);
    /* This warning is about a text in a tar archive that is not UTF-8, whose bytes we then get unchanged. */
    if (status == ARCHIVE_WARN && !r->is_zip && archive_errno(r->archive) == EILSEQ)
        status = ARCHIVE_OK;
    if (status != ARCHIVE_OK)
        return explain(r, err);
    if (!archive_entry_pathname(entry) || archive_entry_size(entry) < 0)
        return refuse_damaged(err, "an entry has no name or no size");

    int code = take_name(r, archive_entry_pathname(entry), err);
    if (code < 0)
        return code;
    if (archive_entry_is_encrypted(entry))
        return refuse(err, FAULT_BAD_ARCHIVE, "the zip is encrypted; send one that has no password");

    *ret = (ArchiveEntry){
        .name = r->name,
        .mode = mode_of(r, entry),
        .modified = { archive_entry_mtime(entry),
                      archive_entry_mtime_is_set(entry) ? archive_entry_mtime_nsec(entry) : UTIME_OMIT },
        .bytes = (uint64_t) archive_entry_size(entry),
        .target = archive_entry_symlink(entry) ?: "",
        .original = archive_entry_hardlink(entry),
    };
    return 1;
}

int reader_content(ArchiveReader *r, Extent *ret, Error *err) {
    int status = archive_read_data_block(r->archive, &ret->data, &ret->length, &ret->offset);
    return status == ARCHIVE_OK ? 1 : status == ARCHIVE_EOF ? 0 : explain(r, err);
}

uint64_t reader_bytes(const ArchiveReader *r) {
    return r->upload.bytes;
}

void reader_free(ArchiveReader *r) {
    archive_read_free(r->archive);
    decompressor_done(&r->decompressor);
    zip_done(&r->zip);
    free(r->name);
    free(r);
}
