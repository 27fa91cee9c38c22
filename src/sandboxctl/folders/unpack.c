#include "sandboxctl/folders/unpack.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "sandboxctl/folders/libarchive.h"
#include "shared/artifact-path/artifact-path.h"

typedef struct Reader {
    const Unpack *unpack;
    Gauge *gauge;
    struct archive *archive;
} Reader;

static void reader_done(Reader *reader) {
    libarchive.read_free(reader->archive);
}

static int refuse_damage(const char *damage, Error *err) {
    return refuse(err, -EBADMSG, "the downloaded archive is damaged: %s", damage);
}

static int take_file(Reader *reader, const Node *node, Error *err) {
    LocalMerge *merge = reader->unpack->merge;
    autodone(draft) Draft draft = DRAFT_CLOSED;

    int r = merge_start_file(merge, node, &draft, err);
    if (r < 0)
        return r;

    for (uint64_t written = 0; written < node->bytes;) {
        const void *data;
        size_t length;
        la_int64_t offset;

        int status = libarchive.read_data_block(reader->archive, &data, &length, &offset);
        if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
            return refuse_damage(libarchive_message(reader->archive), err);
        /* Only a sparse file ends early. No server sends one, and its few bytes could stand for any size. */
        if (status == ARCHIVE_EOF)
            return refuse_damage("a file has a gap in it", err);
        if ((r = fd_write_all(draft.fd, data, length)) < 0)
            return merge_fail(merge, node, r, err);
        written += length;
        reader->gauge->done_bytes += length;
    }
    return merge_commit_file(merge, node, &draft, err);
}

static int take_entry(Reader *reader, struct archive_entry *entry, Error *err) {
    const Unpack *u = reader->unpack;
    const char *name = libarchive.entry_pathname(entry);
    if (!name)
        return refuse_damage("an entry has no name", err);

    autofree char *tidy = artifact_path_tidy(name), *path = path_join(u->folder, tidy);
    Node node = {
        .path = path,
        /* A hard link gets no type, so the merge refuses it. */
        .mode = libarchive.entry_hardlink(entry) ? 0 : libarchive.entry_mode(entry),
        .modified = { libarchive.entry_mtime(entry), libarchive.entry_mtime_nsec(entry) },
        .bytes = (uint64_t) libarchive.entry_size(entry),
        .target = (char *) libarchive.entry_symlink(entry),
    };
    if (u->only && !nodes_find(u->only, path)) {
        reader->gauge->done_bytes += node.bytes;
        return 0;
    }
    return S_ISREG(node.mode) ? take_file(reader, &node, err) : merge_add(u->merge, &node, err);
}

/* An archive may have padding after its end marker, which the sender must be able to write. */
static int drain(int fd, Error *err) {
    char ignored[16 * KIB];

    for (uint64_t total = 0; total <= MIB;) {
        ssize_t n = read(fd, ignored, sizeof ignored);
        if (n <= 0)
            return n < 0 ? fail(err, -errno, "read the download") : 0;
        total += (uint64_t) n;
    }
    return refuse_damage("it goes on after its end", err);
}

int unpack_read(void *unpack, int archive_fd, Gauge *gauge, Error *err) {
    autodone(reader) Reader reader = { unpack, gauge, libarchive.read_new() };
    if (!reader.archive)
        return fail(err, -ENOMEM, "set up libarchive");
    if (libarchive.read_support_format_tar(reader.archive) != ARCHIVE_OK ||
        libarchive.read_open_fd(reader.archive, archive_fd, ARCHIVE_PIECE_BYTES) != ARCHIVE_OK)
        return refuse_damage(libarchive_message(reader.archive), err);

    for (;;) {
        struct archive_entry *entry;

        /* sandboxctl stays in the C locale, where libarchive warns of each name that is not ASCII and then
         * gives its bytes unchanged. In a UTF-8 locale it would normalise the name. */
        int status = libarchive.read_next_header(reader.archive, &entry);
        if (status == ARCHIVE_EOF)
            return drain(archive_fd, err);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return refuse_damage(libarchive_message(reader.archive), err);

        int r = take_entry(&reader, entry, err);
        if (r < 0)
            return r;
    }
}
