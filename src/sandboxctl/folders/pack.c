#include "sandboxctl/folders/pack.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fs.h"
#include "base/log.h"
#include "sandboxctl/folders/libarchive.h"
#include "shared/artifact-path/artifact-path.h"
#include "shared/protocol/arguments.h"

static int fail_to_read(const Pack *pack, const char *path, int code, Error *err) {
    autofree char *whole = path_join(pack->name, path);
    return fail(err, code, "read %s", whole);
}

static int scan_node(Pack *pack, int dir_fd, const char *name, char *path, Error *err);

/* This does not use tree_walk(), which changes the mode of a folder that its owner cannot write to. The limit
 * on a path's length also limits the depth of the recursion. */
static int scan_folder(Pack *pack, int parent_fd, const char *name, const char *path, Error *err) {
    autodone(strv) Strv names = { 0 };

    autoclose int fd = open_beneath(parent_fd, name, O_RDONLY | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : dir_list(fd, &names);
    if (r < 0)
        return fail_to_read(pack, path, r, err);

    for (size_t i = 0; i < names.count && r >= 0; i++) {
        autofree char *below = path_join(path, names.items[i]);
        const char *fault = artifact_path_fault(below);
        r = fault ? refuse(err, -EINVAL, "a run cannot keep \"%.300s\" of %s, because that path %s", below,
                           pack->name, fault)
                  : scan_node(pack, fd, names.items[i], below, err);
    }
    return r;
}

static int scan_node(Pack *pack, int dir_fd, const char *name, char *path, Error *err) {
    struct stat st;
    char target[PATH_MAX];

    if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_to_read(pack, path, -errno, err);

    Node node = { path, st.st_mode, st.st_mtim };
    if (S_ISREG(st.st_mode))
        pack->total_bytes += (uint64_t) st.st_size;
    else if (S_ISLNK(st.st_mode)) {
        ssize_t length = readlinkat(dir_fd, name, target, sizeof target - 1);
        if (length < 0)
            return fail_to_read(pack, path, -errno, err);
        target[length] = '\0';
        node.target = target;
    } else if (!S_ISDIR(st.st_mode)) {
        autofree char *whole = path_join(pack->name, path);
        log_notice("skipped %s, because a run cannot keep a socket, a FIFO or a device", whole);
        return 0;
    }
    nodes_add(&pack->nodes, &node);
    return S_ISDIR(st.st_mode) ? scan_folder(pack, dir_fd, name, path, err) : 0;
}

int pack_scan(Pack *pack, Error *err) {
    int r = libarchive_load(err);
    return r < 0 ? r : scan_node(pack, pack->fd, ".", (char[]){ "" }, err);
}

void pack_done(Pack *pack) {
    nodes_done(&pack->nodes);
}

typedef struct Writer {
    const Pack *pack;
    int fd; /* -1 once nothing more may be written */
    Gauge *gauge;
    struct archive *archive;
    struct archive_entry *entry;
    char *piece;
    int write_failure;
} Writer;

static void writer_done(Writer *w) {
    /* Freeing an unfinished archive pads its last file and adds the end marker. That would make half an
     * archive look whole, so those bytes are dropped. */
    w->fd = -1;
    libarchive.write_free(w->archive);
    libarchive.entry_free(w->entry);
    free(w->piece);
}

static la_ssize_t on_output(UNUSED struct archive *archive, void *context, const void *data, size_t length) {
    Writer *w = context;

    w->write_failure = w->fd < 0 ? -ECANCELED : fd_write_all(w->fd, data, length);
    return w->write_failure < 0 ? -1 : (la_ssize_t) length;
}

static int fail_to_write(const Writer *w, Error *err) {
    return w->write_failure < 0
               ? fail(err, w->write_failure, "send %s", w->pack->name)
               : refuse(err, -EIO, "pack %s: %s", w->pack->name, libarchive_message(w->archive));
}

static int refuse_change(const Writer *w, const char *path, Error *err) {
    autofree char *whole = path_join(w->pack->name, path);
    return refuse(err, -ESTALE, "%s changed while it was being read", whole);
}

static int write_header(Writer *w, const Node *node, Error *err) {
    libarchive.entry_clear(w->entry);
    libarchive.entry_copy_pathname(w->entry, *node->path ? node->path : ".");
    libarchive.entry_set_mode(w->entry, node->mode & (S_IFMT | MODE_KEPT_BITS));
    libarchive.entry_set_mtime(w->entry, node->modified.tv_sec, node->modified.tv_nsec);
    libarchive.entry_set_size(w->entry, (la_int64_t) node->bytes);
    if (node->target)
        libarchive.entry_copy_symlink(w->entry, node->target);
    return libarchive.write_header(w->archive, w->entry) == ARCHIVE_OK ? 0 : fail_to_write(w, err);
}

static int write_file(Writer *w, char *path, Error *err) {
    struct stat st;

    /* The file may have changed since the scan. With O_NONBLOCK, a FIFO in its place cannot make us wait. */
    autoclose int fd = open_beneath(w->pack->fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0 || fstat(fd, &st) < 0)
        return fail_to_read(w->pack, path, fd < 0 ? fd : -errno, err);
    if (!S_ISREG(st.st_mode))
        return refuse_change(w, path, err);

    uint64_t left = (uint64_t) st.st_size;
    int r = write_header(w, &(Node){ path, st.st_mode, st.st_mtim, left }, err);

    /* Each read asks for one byte more than should be left, which shows a file that has grown. */
    for (bool is_at_end = false; r >= 0 && !is_at_end;) {
        size_t wanted = min_u64(left + 1, ARCHIVE_PIECE_BYTES);
        ssize_t n = read(fd, w->piece, wanted);
        if (n < 0)
            return fail_to_read(w->pack, path, -errno, err);
        if ((uint64_t) n > left || (n == 0 && left > 0))
            return refuse_change(w, path, err);
        if (n > 0 && libarchive.write_data(w->archive, w->piece, (size_t) n) != n)
            return fail_to_write(w, err);
        left -= (uint64_t) n;
        w->gauge->done_bytes += (uint64_t) n;
        is_at_end = left == 0 && (size_t) n < wanted;
    }
    return r;
}

int pack_write(void *context, int archive_fd, Gauge *gauge, Error *err) {
    const Pack *pack = context;
    autodone(writer) Writer w = {
        pack, archive_fd, gauge, libarchive.write_new(), libarchive.entry_new(), xmalloc(ARCHIVE_PIECE_BYTES),
    };
    if (!w.archive || !w.entry)
        return fail(err, -ENOMEM, "set up libarchive");

    /* With BINARY, names and targets are stored byte for byte, whatever the locale is. */
    if (libarchive.write_set_format_pax(w.archive) != ARCHIVE_OK ||
        libarchive.write_set_options(w.archive, "hdrcharset=BINARY") != ARCHIVE_OK ||
        libarchive.write_set_bytes_per_block(w.archive, ARCHIVE_PIECE_BYTES) != ARCHIVE_OK ||
        libarchive.write_set_bytes_in_last_block(w.archive, 1) != ARCHIVE_OK ||
        libarchive.write_open(w.archive, &w, NULL, on_output, NULL) != ARCHIVE_OK)
        return fail_to_write(&w, err);

    NODES_FOREACH (node, &pack->nodes) {
        int r = S_ISREG(node->mode) ? write_file(&w, node->path, err) : write_header(&w, node, err);
        if (r < 0)
            return r;
    }
    return libarchive.write_close(w.archive) == ARCHIVE_OK && w.write_failure == 0 ? 0
                                                                                   : fail_to_write(&w, err);
}
