#include "inside/archiver/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <limits.h>

#include "base/alloc.h"
#include "shared/artifact-path/artifact-path.h"

#define BLOCK_BYTES (128 * KIB)

struct Packer {
    struct archive *writer;
    struct archive_entry *entry;
    bool is_finished;
};

static int fail_writing(const Packer *p, Error *err) {
    return refuse(err, -EIO, "write the archive: %s",
                  archive_error_string(p->writer) ?: "no reason is given");
}

int packer_open(int archive_fd, Packer **ret, Error *err) {
    autoptr(packer) Packer *p = new0(Packer);

    *p = (Packer){ archive_write_new(), archive_entry_new() };
    if (!p->writer || !p->entry)
        abort();
    /* The pax format keeps long names, names that are not ASCII, and fractions of a second. */
    if (archive_write_set_format_pax(p->writer) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(p->writer, BLOCK_BYTES) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(p->writer, 1) != ARCHIVE_OK ||
        archive_write_open_fd(p->writer, archive_fd) != ARCHIVE_OK)
        return fail_writing(p, err);
    *ret = move_ptr(&p);
    return 0;
}

static int read_exactly(FILE *from, void *data, size_t length, Error *err) {
    if (fread_unlocked(data, 1, length, from) == length)
        return 0;
    return ferror(from) ? fail(err, -errno, "read an entry")
                        : refuse(err, -ENODATA, "the parcel ends in the middle of an entry");
}

static int copy_content(Packer *p, FILE *content, uint64_t bytes, Error *err) {
    static char block[BLOCK_BYTES];

    for (size_t length; (length = min_u64(bytes, sizeof block)) > 0; bytes -= length) {
        int r = read_exactly(content, block, length, err);
        if (r < 0)
            return r;
        if (archive_write_data(p->writer, block, length) != (ssize_t) length)
            return fail_writing(p, err);
    }
    return 0;
}

int packer_add(Packer *p, const ParcelHeader *header, const char *path, const char *target, FILE *content,
               Error *err) {
    uint64_t file_bytes = S_ISREG(header->mode) ? header->content_bytes : 0;

    archive_entry_clear(p->entry);
    archive_entry_copy_pathname(p->entry, path);
    archive_entry_set_mode(p->entry, header->mode);
    archive_entry_set_mtime(p->entry, header->modified_sec, header->modified_nsec);
    archive_entry_set_size(p->entry, (int64_t) file_bytes);
    if (S_ISLNK(header->mode))
        archive_entry_copy_symlink(p->entry, target);

    /* libarchive warns of a link's target that is not UTF-8, and writes it as it is. */
    if (archive_write_header(p->writer, p->entry) < ARCHIVE_WARN)
        return fail_writing(p, err);
    return copy_content(p, content, file_bytes, err);
}

int packer_finish(Packer *p, Error *err) {
    p->is_finished = true;
    return archive_write_close(p->writer) == ARCHIVE_OK ? 0 : fail_writing(p, err);
}

uint64_t packer_bytes(const Packer *p) {
    return (uint64_t) archive_filter_bytes(p->writer, 0);
}

void packer_free(Packer *p) {
    if (!p->is_finished)
        archive_write_fail(p->writer);
    archive_write_free(p->writer);
    archive_entry_free(p->entry);
    free(p);
}

ParcelHeader parcel_header_of(const char *path, const struct stat *st, const char *target) {
    return (ParcelHeader){ .content_bytes = target                 ? strlen(target)
                                            : S_ISREG(st->st_mode) ? (uint64_t) st->st_size
                                                                   : 0,
                           .modified_sec = st->st_mtim.tv_sec,
                           .modified_nsec = (uint32_t) st->st_mtim.tv_nsec,
                           .mode = st->st_mode & (S_IFMT | MODE_KEPT_BITS),
                           .path_bytes = strlen(path) };
}

static int read_text(uint64_t length, char text[static PATH_MAX], Error *err) {
    if (length >= PATH_MAX)
        return refuse(err, -EIO, "the parcel has a path of %" PRIu64 " bytes", length);
    text[length] = '\0';
    return read_exactly(stdin, text, length, err);
}

static int pack_next(Packer *p, Error *err) {
    char path[PATH_MAX], target[PATH_MAX];
    ParcelHeader header;

    if (read_exactly(stdin, &header, sizeof header, err) < 0 || read_text(header.path_bytes, path, err) < 0 ||
        (S_ISLNK(header.mode) && read_text(header.content_bytes, target, err) < 0))
        return -EIO;
    return packer_add(p, &header, path, target, stdin, err);
}

int pack(int archive_fd, int size_fd, Error *err) {
    static char parcel_buffer[BLOCK_BYTES];
    autoptr(packer) Packer *p = NULL;

    if (setvbuf(stdin, parcel_buffer, _IOFBF, sizeof parcel_buffer) != 0)
        abort();
    if (packer_open(archive_fd, &p, err) < 0)
        return -EIO;
    for (int next; (next = getchar_unlocked()) != EOF;) {
        (void) ungetc(next, stdin);
        if (pack_next(p, err) < 0)
            return -EIO;
    }
    if (ferror(stdin))
        return fail(err, -errno, "read the parcel");
    if (packer_finish(p, err) < 0)
        return -EIO;
    if (size_fd >= 0 && dprintf(size_fd, "%" PRIu64, packer_bytes(p)) < 0)
        return fail(err, -errno, "report the archive's size");
    return 0;
}
