#include "inside/archiver/unpack.h"

#include <inttypes.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "inside/archiver/new-tree.h"
#include "inside/archiver/reader.h"
#include "shared/artifact-path/artifact-path.h"
#include "shared/sandbox-wire/archiver.h"
#include "shared/sandbox-wire/wire.h"

#define QUOTED_NAME_MAX_BYTES 200

typedef struct Unpacker {
    const char *prefix; /* the folder's path in the run, with a final slash; empty for the whole run */
    TreeLimits limits, used;
    ArchiveReader *reader;
    NewTree tree;
    Json *skipped;
    uint64_t skipped_total;
} Unpacker;

static void unpacker_done(Unpacker *u) {
    if (u->reader)
        reader_free(u->reader);
    new_tree_done(&u->tree);
    json_free(u->skipped);
}

/* Returns a name without its empty and "." parts, or NULL if it could lead out of the folder. */
static char *path_of(const char *name) {
    autodone(buf) Buf path = { 0 };

    if (*name == '/')
        return NULL;
    for (size_t length; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if (length == 2 && startswith(name, ".."))
            return NULL;
        if (length == 0 || (length == 1 && *name == '.'))
            continue;
        if (path.length > 0)
            buf_append_string(&path, "/");
        buf_append(&path, name, length);
    }
    return buf_steal(&path);
}

static int check_storable(const Unpacker *u, const char *path, Error *err) {
    autofree char *in_run = xasprintf("%s%s", u->prefix, path);
    const char *fault = artifact_path_fault(in_run);

    if (!fault && artifact_path_is_reserved(in_run))
        fault = "is below " RESERVED_FOLDER "/, which can only be read";
    return fault ? refuse(err, FAULT_BAD_PATH, "its path in the run %s", fault) : 0;
}

static int charge_bytes(Unpacker *u, uint64_t bytes, Error *err) {
    if (bytes > u->limits.bytes - u->used.bytes)
        return refuse(err, FAULT_TOO_LARGE, "with its %s, the tree is larger than the cap of %s",
                      format_bytes(bytes).text, format_bytes(u->limits.bytes).text);
    u->used.bytes += bytes;
    return 0;
}

static int set_time(int fd, struct timespec modified, Error *err) {
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, modified };
    return futimens(fd, times) < 0 ? fail(err, -errno, "set its time") : 0;
}

static int write_content(ArchiveReader *reader, int fd, uint64_t bytes, Error *err) {
    uint64_t position = 0;
    Extent extent;
    int r;

    while ((r = reader_content(reader, &extent, err)) > 0) {
        uint64_t offset = (uint64_t) extent.offset;
        if (extent.length == 0)
            continue;
        /* Only the size that the entry states has been charged, and a zip can lie about it. */
        if (offset > bytes || extent.length > bytes - offset)
            return refuse_damaged(err, "the entry has more content than it states");
        r = offset != position && lseek(fd, extent.offset, SEEK_SET) < 0
                ? -errno
                : fd_write_all(fd, extent.data, extent.length);
        if (r < 0)
            return fail(err, r, "write it");
        position = offset + extent.length;
    }
    if (r == 0 && position != bytes && ftruncate(fd, (off_t) bytes) < 0) /* It ends with a hole. */
        return fail(err, -errno, "write it");
    return r;
}

static int add_file(Unpacker *u, const char *path, const ArchiveEntry *entry, Error *err) {
    int r = charge_bytes(u, entry->bytes, err);
    if (r < 0)
        return r;

    autoclose int fd = new_tree_add_file(&u->tree, path, entry->mode & MODE_KEPT_BITS, entry->bytes, err);
    r = fd < 0 ? fd : write_content(u->reader, fd, entry->bytes, err);
    return r < 0 ? r : set_time(fd, entry->modified, err);
}

/* Opens a file even if its mode does not let its owner read it. */
static int open_regardless(int dir_fd, const char *name, mode_t mode) {
    if (fchmodat(dir_fd, name, mode | S_IRUSR, 0) < 0)
        return -errno;
    autoclose int fd = open_beneath(dir_fd, name, O_RDONLY, 0);
    return fd >= 0 && fchmod(fd, mode) < 0 ? -errno : move_fd(&fd);
}

static int copy_file(Unpacker *u, const char *path, int dir_fd, const char *name, const struct stat *st,
                     Error *err) {
    uint64_t bytes = (uint64_t) st->st_size;
    mode_t mode = st->st_mode & ALLPERMS;

    int r = charge_bytes(u, bytes, err);
    if (r < 0)
        return r;
    autoclose int from_fd = open_regardless(dir_fd, name, mode);
    if (from_fd < 0)
        return fail(err, from_fd, "open the file that it repeats");
    autoclose int to_fd = new_tree_add_file(&u->tree, path, mode, bytes, err);
    if (to_fd < 0)
        return to_fd;
    r = file_copy(from_fd, to_fd, bytes);
    return r < 0 ? fail(err, r, "write it") : set_time(to_fd, st->st_mtim, err);
}

/* The store keeps no hard links, so one becomes a copy of its original. */
static int add_hard_link(Unpacker *u, const char *path, const char *original_name, Error *err) {
    autofree char *original = path_of(original_name);
    char target[PATH_MAX] = "";
    struct stat st;

    if (!original)
        return refuse(err, FAULT_BAD_PATH, "it is a hard link to \"%.200s\", which is outside the folder",
                      original_name);
    autoclose int dir_fd = new_tree_find_original(&u->tree, original, &st, err);
    if (dir_fd < 0)
        return dir_fd;
    if (streq(path, original)) /* GNU tar writes this for a file that it was given twice. */
        return 0;
    if (S_ISREG(st.st_mode))
        return copy_file(u, path, dir_fd, path_basename(original), &st, err);
    if (readlinkat(dir_fd, path_basename(original), target, sizeof target - 1) < 0)
        return fail(err, -errno, "read the link that it repeats");
    return new_tree_add_link(&u->tree, path, target, st.st_mtim, err);
}

static void skip(Unpacker *u, const char *path, mode_t mode) {
    if (u->skipped_total++ >= ARCHIVER_SKIPPED_LISTED)
        return;

    Json *item = json_append(u->skipped, json_new_object());
    json_set(item, "path", json_new_printf("%s%s", u->prefix, path));
    json_set_string(item, "type", S_ISFIFO(mode) ? "fifo" : S_ISSOCK(mode) ? "socket" : "device");
}

static int add_entry(Unpacker *u, const ArchiveEntry *entry, Error *err) {
    autofree char *path = path_of(entry->name);
    bool is_folder = S_ISDIR(entry->mode) && !entry->original;

    if (++u->used.entries > u->limits.entries)
        return refuse(err, FAULT_TOO_LARGE, "the archive has more than the cap of %" PRIu64 " entries",
                      u->limits.entries);
    if (!path)
        return refuse(err, FAULT_BAD_PATH, "it would be written outside the folder, because %s",
                      *entry->name == '/' ? "its name is absolute" : "its name has a \"..\" part");
    if (!*path && !is_folder)
        return refuse(err, FAULT_BAD_PATH, "it names the folder itself, and is not a folder");
    if (!*path && !*u->prefix) /* A run has no mode or time of its own. */
        return 0;
    if (*path && check_storable(u, path, err) < 0)
        return FAULT_BAD_PATH;

    if (entry->original)
        return add_hard_link(u, path, entry->original, err);
    if (is_folder)
        return new_tree_add_folder(&u->tree, path, entry->mode & MODE_KEPT_BITS, entry->modified, err);
    if (S_ISLNK(entry->mode))
        return new_tree_add_link(&u->tree, path, entry->target, entry->modified, err);
    if (S_ISREG(entry->mode))
        return add_file(u, path, entry, err);
    skip(u, path, entry->mode);
    return 0;
}

static int blame_entry(const char *place, const char *name, int code, Error *err) {
    autofree char *quoted = text_printable(name, QUOTED_NAME_MAX_BYTES);
    return fail_within(err, code, "%s \"%s\"", place, quoted);
}

static int add_entries(Unpacker *u, Error *err) {
    autofree char *previous = NULL;
    ArchiveEntry entry;
    int r;

    while ((r = reader_next(u->reader, &entry, err)) > 0) {
        r = add_entry(u, &entry, err);
        if (r < 0)
            return blame_entry("the entry", entry.name, r, err);
        free(previous);
        previous = xstrdup(entry.name);
    }
    return r < 0 && previous ? blame_entry("after the entry", previous, r, err) : r;
}

static int report(Unpacker *u, Error *err) {
    autoptr(json) Json *summary = json_new_object();

    json_set_u64(summary, "archiveBytes", reader_bytes(u->reader));
    json_set_u64(summary, "files", u->tree.files);
    json_set_u64(summary, "folders", u->tree.folders);
    json_set_u64(summary, "links", u->tree.links);
    json_set_u64(summary, "bytes", u->tree.bytes);
    json_set(summary, "skipped", move_ptr(&u->skipped));
    json_set_u64(summary, "skippedTotal", u->skipped_total);

    autofree char *text = json_to_string(summary, JSON_COMPACT);
    int r = fd_write_all(FD_REPORT, text, strlen(text));
    return r < 0 ? fail(err, r, "write the report") : 0;
}

int unpack(const char *folder, int draft_fd, TreeLimits limits, Error *err) {
    autodone(unpacker) Unpacker u = {
        .prefix = streq(folder, "/") ? "" : folder,
        .limits = limits,
        .tree = NEW_TREE_CLOSED,
        .skipped = json_new_array(),
    };

    int r = reader_open(archive_max_bytes(limits.bytes), &u.reader, err);
    if (r >= 0)
        r = draft_fd < 0 ? new_tree_open(&u.tree, AT_FDCWD, u.prefix, err)
                         : new_tree_open(&u.tree, draft_fd, "", err);
    if (r >= 0)
        r = add_entries(&u, err);
    if (r >= 0)
        r = new_tree_finish(&u.tree, err);
    return r < 0 ? r : report(&u, err);
}
