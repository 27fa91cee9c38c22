#include "shared/store/select.h"

#include <search.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/tree.h"
#include "shared/protocol/names.h"

typedef struct Walk {
    Entries *entries;
    const char *prefix;
    bool with_reserved;
} Walk;

static int add_visited(const TreeEntry *entry, void *context) {
    const Walk *walk = context;
    autofree char *path = xasprintf("%s%s%s", walk->prefix, *walk->prefix ? "/" : "", entry->path);

    if (!walk->with_reserved && artifact_path_is_reserved(path))
        return TREE_SKIP;
    entries_add(walk->entries, path, &entry->st);
    return TREE_CONTINUE;
}

static int add_below(const Run *run, const char *folder, bool with_reserved, Entries *entries) {
    autoclose int fd = open_beneath(run->files_fd, *folder ? folder : ".", O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? fd : tree_walk(fd, add_visited, &(Walk){ entries, folder, with_reserved });
}

static int add_selection(const Run *run, const char *selection, Entries *entries) {
    if (run->files_fd < 0)
        return streq(selection, "/") ? 0 : -ENOENT;
    if (streq(selection, "/"))
        return add_below(run, "", false, entries);

    struct stat st;
    if (fstatat(run->files_fd, selection, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOTDIR ? -ENOENT : -errno;

    autofree char *path = artifact_path_tidy(selection);
    entries_add(entries, path, &st);
    return S_ISDIR(st.st_mode) ? add_below(run, path, true, entries) : 0;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(a, b);
}

/* Returns false if an earlier selection names the same path or a folder above it. Otherwise adds this
 * selection to seen. */
static bool is_new(void **seen, const char *selection) {
    autofree char *path = streq(selection, "/") ? xstrdup("") : artifact_path_tidy(selection);

    for (size_t length = artifact_path_is_reserved(path) ? 1 : 0; length <= strlen(path); length++) {
        if (length > 0 && path[length] != '/' && path[length] != '\0')
            continue;
        autofree char *ancestor = xmemdup0(path, length);
        if (tfind(ancestor, seen, compare_strings))
            return false;
    }
    return tsearch(move_ptr(&path), seen, compare_strings);
}

static int compare_by_length(const void *a, const void *b) {
    const char *x = *(char *const *) a, *y = *(char *const *) b;
    size_t x_length = strlen(x) - endswith(x, "/"), y_length = strlen(y) - endswith(y, "/");
    return (x_length > y_length) - (x_length < y_length);
}

static int refuse_missing(const char *path, Error *err) {
    return refuse(err, -ENOENT, "this run has no artifact \"%.200s\"", path);
}

static bool is_missing(const Run *run, const char *selection) {
    return !streq(selection, "/") && faccessat(run->files_fd, selection, F_OK, AT_EACCESS) < 0;
}

int run_select(const Run *run, const Strv *selections, Missing missing, Entries *ret, Error *err) {
    autodone(entries) Entries entries = { 0 };
    autodone(strv) Strv ordered = { 0 };
    void *seen = NULL;
    int r = 0;

    /* Take the shortest selections first, so that a folder comes before the selections inside it and no file
     * is listed twice. */
    strv_extend(&ordered, (const char *const *) selections->items);
    if (ordered.count > 1)
        qsort(ordered.items, ordered.count, sizeof(char *), compare_by_length);

    for (size_t i = 0; i < ordered.count && r >= 0; i++) {
        const char *selection = ordered.items[i];
        r = is_new(&seen, selection)     ? add_selection(run, selection, &entries)
            : is_missing(run, selection) ? -ENOENT
                                         : 0;
        if (r == -ENOENT &&
            (missing == MISSING_IGNORED || (missing == MISSING_FOLDER_IS_EMPTY && endswith(selection, "/"))))
            r = 0;
        else if (r < 0)
            r = r == -ENOENT ? refuse_missing(selection, err) : fail(err, r, "list the run's artifacts");
    }
    tdestroy(seen, free);
    if (r < 0)
        return r;

    entries_sort(&entries);
    *ret = entries;
    entries = (Entries){ 0 };
    return 0;
}

int run_select_all(const Run *run, Entries *ret, Error *err) {
    Entries entries = { 0 };

    int r = run->files_fd < 0 ? 0 : add_below(run, "", true, &entries);
    if (r < 0) {
        entries_done(&entries);
        return fail(err, r, "list the run's artifacts");
    }
    entries_sort(&entries);
    *ret = entries;
    return 0;
}

static int copy_out(const Run *run, const Entry *entry, int dir_fd) {
    autofree char *folder = entry->is_dir ? xstrdup(entry->path) : path_dirname(entry->path);
    autoclose int folder_fd = dir_make_at(dir_fd, folder, 0755);
    if (folder_fd < 0 || entry->is_dir)
        return folder_fd < 0 ? folder_fd : 0;

    autoclose int from_fd = open_beneath(run->files_fd, entry->path, O_RDONLY, 0);
    autoclose int to_fd =
        from_fd < 0 ? from_fd : entry_copy(entry, from_fd, folder_fd, path_basename(entry->path));
    return to_fd < 0 ? to_fd : 0;
}

int run_copy_out(const Run *run, const Entries *entries, int dir_fd, Error *err) {
    for (size_t i = 0; i < entries->count; i++) {
        int r = copy_out(run, &entries->items[i], dir_fd);
        if (r < 0)
            return fail(err, r, "copy \"%.200s\" into the workspace", entries->items[i].path);
    }
    return 0;
}

int run_open_file(const Run *run, const char *path, uint64_t *ret_bytes, Error *err) {
    autoclose int fd = run->files_fd < 0 ? -ENOENT : open_beneath(run->files_fd, path, O_RDONLY, 0);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return refuse_missing(path, err);

    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return fail(err, fd < 0 ? fd : -errno, "open the artifact");
    if (!S_ISREG(st.st_mode))
        return refuse(err, -ENOENT, "\"%.200s\" is a folder; name a file in it", path);
    *ret_bytes = (uint64_t) st.st_size;
    return move_fd(&fd);
}
