#include "shared/store/select.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/names.h"

static char *tidy(const char *selection) {
    return streq(selection, "/") ? xstrdup("") : artifact_path_tidy(selection);
}

void selections_tidy(const Strv *selections, Strv *ret_paths) {
    *ret_paths = (Strv){ 0 };
    STRV_FOREACH (selection, selections)
        strv_take(ret_paths, tidy(selection));
    strv_sort(ret_paths);
}

static bool has_path(const Strv *paths, const char *path) {
    return paths->count > 0 && bsearch(&path, paths->items, paths->count, sizeof path, strv_compare);
}

static bool has_ancestor_of(const Strv *paths, const char *path) {
    autofree char *ancestor = xstrdup(path);

    for (char *slash; (slash = strrchr(ancestor, '/'));) {
        *slash = '\0';
        if (has_path(paths, ancestor))
            return true;
    }
    return *path && !artifact_path_is_reserved(path) && has_path(paths, "");
}

bool selections_cover(const Strv *paths, const char *path) {
    return has_path(paths, path) || has_ancestor_of(paths, path);
}

/* Finds a file or a link that stands where the path needs a folder. */
static bool find_obstacle(const Run *run, const char *path, Entry *ret) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        autofree char *folder = xmemdup0(path, (size_t) (slash - path));
        if (!index_find(&run->index, folder, ret))
            return false;
        if (!S_ISDIR(ret->mode))
            return true;
    }
    return false;
}

static int refuse_link(const Entry *link, Error *err) {
    return refuse(err, -ENOENT,
                  "\"%.200s\" is a link, which only a program in a sandbox can follow; name what it leads to",
                  link->path);
}

static int refuse_missing(const Run *run, const char *path, Error *err) {
    Entry obstacle;

    if (!find_obstacle(run, path, &obstacle))
        return refuse(err, -ENOENT, "this run has no artifact \"%.200s\"", path);
    if (S_ISLNK(obstacle.mode))
        return refuse_link(&obstacle, err);
    return refuse(err, -ENOENT, "\"%.200s\" is a file, and not a folder", obstacle.path);
}

static int check_selection(const Run *run, const char *selection, Missing missing, Error *err) {
    autofree char *path = tidy(selection);
    bool is_folder = endswith(selection, "/");
    Entry entry;

    if (!*path || missing == MISSING_IGNORED ||
        (index_find(&run->index, path, &entry) && (S_ISDIR(entry.mode) || !is_folder)) ||
        (missing == MISSING_FOLDER_IS_EMPTY && is_folder && !find_obstacle(run, selection, &entry)))
        return 0;
    return refuse_missing(run, selection, err);
}

static void add_selection(const Run *run, const char *path, Entries *entries) {
    autofree char *prefix = xasprintf("%s%s", path, *path ? "/" : "");
    Entry entry;

    if (index_find(&run->index, path, &entry))
        entries_add(entries, &entry);
    for (IndexCursor cursor = index_seek(&run->index, prefix, ""); index_next(&cursor, &entry);)
        if (*path || !artifact_path_is_reserved(entry.path))
            entries_add(entries, &entry);
}

int run_select(const Run *run, const Strv *selections, Missing missing, Entries *ret, Error *err) {
    autodone(strv) Strv paths = { 0 };
    const char *previous = NULL;

    STRV_FOREACH (selection, selections)
        if (check_selection(run, selection, missing, err) < 0)
            return -ENOENT;

    *ret = (Entries){ 0 };
    selections_tidy(selections, &paths);
    STRV_FOREACH (path, &paths) {
        if (!streq(path, previous) && !has_ancestor_of(&paths, path))
            add_selection(run, path, ret);
        previous = path;
    }
    if (paths.count > 1)
        entries_sort(ret);
    return 0;
}

int run_open_file(const Run *run, const char *path, uint64_t *ret_bytes, Error *err) {
    Entry entry;

    if (!index_find(&run->index, path, &entry))
        return refuse_missing(run, path, err);
    if (S_ISLNK(entry.mode))
        return refuse_link(&entry, err);
    if (S_ISDIR(entry.mode))
        return refuse(err, -ENOENT, "\"%.200s\" is a folder; name a file in it, or read it as a tree", path);

    int fd = run_open_entry(run, &entry);
    if (fd < 0)
        return fail(err, fd, "open the artifact");
    *ret_bytes = entry.bytes;
    return fd;
}
