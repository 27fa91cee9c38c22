#include "inside/archiver/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "shared/sandbox-wire/parcel.h"

#define BLOCK_BYTES (128 * KIB)

DEFINE_AUTOPTR(struct archive, writer, archive_write_free)
DEFINE_AUTOPTR(struct archive_entry, entry, archive_entry_free)

static int fail_writing(struct archive *writer, Error *err) {
    return refuse(err, -EIO, "write the archive: %s", archive_error_string(writer) ?: "no reason is given");
}

static int read_parcel(void *data, size_t length, Error *err) {
    if (fread_unlocked(data, 1, length, stdin) != length)
        return refuse(err, -EIO, "the parcel ends in the middle of an entry");
    return 0;
}

static int read_text(uint64_t length, char text[static PATH_MAX], Error *err) {
    if (length >= PATH_MAX)
        return refuse(err, -EIO, "the parcel has a path of %" PRIu64 " bytes", length);
    text[length] = '\0';
    return read_parcel(text, length, err);
}

static int copy_content(struct archive *writer, uint64_t bytes, Error *err) {
    static char block[BLOCK_BYTES];

    for (size_t length; (length = min_u64(bytes, sizeof block)) > 0; bytes -= length) {
        if (read_parcel(block, length, err) < 0)
            return -EIO;
        if (archive_write_data(writer, block, length) != (ssize_t) length)
            return fail_writing(writer, err);
    }
    return 0;
}

static int pack_entry(struct archive *writer, struct archive_entry *entry, const ParcelHeader *header,
                      Error *err) {
    uint64_t file_bytes = S_ISREG(header->mode) ? header->content_bytes : 0;
    char path[PATH_MAX], target[PATH_MAX];

    if (read_text(header->path_bytes, path, err) < 0 ||
        (S_ISLNK(header->mode) && read_text(header->content_bytes, target, err) < 0))
        return -EIO;

    archive_entry_clear(entry);
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, header->mode);
    archive_entry_set_mtime(entry, header->modified_sec, header->modified_nsec);
    archive_entry_set_size(entry, (int64_t) file_bytes);
    if (S_ISLNK(header->mode))
        archive_entry_copy_symlink(entry, target);

    /* libarchive warns of a link's target that is not UTF-8, and writes it as it is. */
    if (archive_write_header(writer, entry) < ARCHIVE_WARN)
        return fail_writing(writer, err);
    return copy_content(writer, file_bytes, err);
}

int pack(int archive_fd, int size_fd, Error *err) {
    static char parcel_buffer[BLOCK_BYTES];
    autoptr(writer) struct archive *writer = archive_write_new();
    autoptr(entry) struct archive_entry *entry = archive_entry_new();

    if (!writer || !entry || setvbuf(stdin, parcel_buffer, _IOFBF, sizeof parcel_buffer) != 0)
        abort();
    /* The pax format keeps long names, names that are not ASCII, and fractions of a second. */
    if (archive_write_set_format_pax(writer) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(writer, BLOCK_BYTES) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(writer, 1) != ARCHIVE_OK ||
        archive_write_open_fd(writer, archive_fd) != ARCHIVE_OK)
        return fail_writing(writer, err);

    for (int next; (next = getchar_unlocked()) != EOF;) {
        ParcelHeader header;
        (void) ungetc(next, stdin);
        if (read_parcel(&header, sizeof header, err) < 0 || pack_entry(writer, entry, &header, err) < 0) {
            archive_write_fail(writer); /* Otherwise, freeing the writer would give the archive an end. */
            return -EIO;
        }
    }
    if (ferror(stdin))
        return fail(err, -errno, "read the parcel");
    if (archive_write_close(writer) != ARCHIVE_OK)
        return fail_writing(writer, err);
    if (size_fd >= 0 && dprintf(size_fd, "%" PRId64, archive_filter_bytes(writer, -1)) < 0)
        return fail(err, -errno, "report the archive's size");
    return 0;
}
