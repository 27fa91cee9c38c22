#include "policy/layout.h"

#include <glob.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "policy/forbidden.h"
#include "policy/runtime.h"
#include "protocol/names.h"

#define LINKS_FOLLOWED_MAX 40

typedef enum Use {
    USE_DATA,
    USE_HELPER,
    USE_ENTRY_POINT,
} Use;

typedef struct Resolver {
    Layout layout;
    const Settings *settings;
    Error *err;
} Resolver;

static void add_link(Layout *l, const char *path, const char *target) {
    for (size_t i = 0; i < l->link_count; i++)
        if (streq(l->links[i].path, path))
            return;
    *ARRAY_PUSH(l->links, l->link_count) = (Link){ xstrdup(path), xstrdup(target) };
}

static void add_mount(Layout *l, const char *path, bool is_dir, bool executable) {
    for (size_t i = 0; i < l->mount_count; i++)
        if (streq(l->mounts[i].path, path)) {
            l->mounts[i].executable |= executable;
            return;
        }
    *ARRAY_PUSH(l->mounts, l->mount_count) = (Mount){ xstrdup(path), is_dir, executable };
}

void layout_add_program(Layout *l, const char *path, const char *name) {
    *ARRAY_PUSH(l->programs, l->program_count) = (OwnProgram){ xstrdup(path), xstrdup(name) };
}

/* realpath(), which also lists each link on the way as a path and a target. */
static int follow_links(const char *path, Buf *real, Strv *links) {
    autofree char *todo = xstrdup(path);

    for (const char *part = todo; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/"), parent_length = real->length;
        const char *rest = part + length;
        char target[PATH_MAX] = "";

        if (length <= 2 && strspn(part, ".") == length) {
            if (length == 2 && real->length > 0)
                buf_truncate(real, (size_t) (strrchr(real->data, '/') - real->data));
            part = rest;
            continue;
        }
        buf_printf(real, "/%.*s", (int) length, part);
        part = rest;
        if (readlink(real->data, target, sizeof target - 1) < 0) {
            if (errno != EINVAL)
                return -errno;
            continue;
        }

        if (links->count / 2 >= LINKS_FOLLOWED_MAX)
            return -ELOOP;
        strv_add_all(links, real->data, target);
        buf_truncate(real, *target == '/' ? 0 : parent_length);
        char *next = xasprintf("%s%s", target, rest);
        free(todo);
        part = todo = next;
    }
    return real->length > 0 ? 0 : buf_append_string(real, "/");
}

static const char *target_fault(const Resolver *r, const char *path, const struct stat *st, Use use) {
    autofree char *git = xasprintf("%s/.git", path);
    const char *fault = mount_fault(path, r->settings);

    if (fault)
        return fault;
    if (S_ISDIR(st->st_mode) && access(git, F_OK) == 0)
        return "is the root of a repository";
    if (!S_ISREG(st->st_mode) && (use == USE_ENTRY_POINT || !S_ISDIR(st->st_mode)))
        return "is not a regular file";
    if (use == USE_ENTRY_POINT && is_shell_name(path_basename(path)))
        return "is a shell, which is never an entry point";
    return NULL;
}

/* Returns 1 if the path was added, 0 if it is not installed. */
static int add_path(Resolver *r, const Json *source, const char *path, Use use) {
    autodone(buf) Buf real = { 0 };
    autodone(strv) Strv links = { 0 };
    struct stat st;

    int found = follow_links(path, &real, &links);
    if (found >= 0 && lstat(real.data, &st) < 0)
        found = -errno;

    /* What is forbidden stays so on a host where it is missing or closed to us. */
    const char *fault = found < 0 ? mount_fault(path, r->settings) : target_fault(r, real.data, &st, use);
    if (fault && (found < 0 || streq(path, real.data)))
        return json_refuse(source, r->err, "%s %s", path, fault);
    if (fault)
        return json_refuse(source, r->err, "%s leads to %s, which %s", path, real.data, fault);
    if (found == -ENOENT || found == -ENOTDIR)
        return 0;
    if (found < 0)
        return json_refuse(source, r->err, "%s: %s", path, strerror(-found));

    for (size_t i = 0; i < links.count; i += 2) {
        if (path_is_taken(links.items[i]))
            return json_refuse(source, r->err, "the link %s would cover a part of the sandbox itself",
                               links.items[i]);
        add_link(&r->layout, links.items[i], links.items[i + 1]);
    }
    add_mount(&r->layout, real.data, S_ISDIR(st.st_mode), use != USE_DATA);
    return 1;
}

/* The paths that a pattern stands for; without wildcards, itself. */
static void expand_pattern(const char *pattern, Strv *paths) {
    const char *variable = strstr(pattern, "${multiarch}");
    autofree char *expanded = variable ? xasprintf("%.*s" MULTIARCH "%s", (int) (variable - pattern), pattern,
                                                   variable + strlen("${multiarch}"))
                                       : xstrdup(pattern);
    glob_t matches = { 0 };

    if (!strpbrk(expanded, "*?"))
        strv_add(paths, expanded);
    else if (glob(expanded, 0, NULL, &matches) == 0)
        strv_extend(paths, (const char *const *) matches.gl_pathv);
    globfree(&matches);
}

static int add_list(Resolver *r, const Json *patterns, const char *prefix, Use use) {
    JSON_FOREACH (item, patterns) {
        autofree char *pattern = xasprintf("%s%s", prefix, item->text);
        autodone(strv) Strv paths = { 0 };

        expand_pattern(pattern, &paths);
        STRV_FOREACH (path, &paths)
            if (add_path(r, item, path, use) < 0)
                return -EINVAL;
    }
    return 0;
}

static int add_entry_point(Resolver *r, const Json *entry) {
    autofree char *inside = xasprintf(ENTRY_POINT_DIR "/%s", entry->key);
    const char *own = startswith(entry->text, OWN_PROGRAM_PREFIX);
    if (own) {
        layout_add_program(&r->layout, inside, own);
        return 0;
    }

    autodone(strv) Strv paths = { 0 };
    const char *moved =
        streq(entry->key, BROWSER_ENTRY_POINT) ? getenv("HUMANWORK_BROWSER_RUNTIME_BIN") : NULL;
    expand_pattern(moved && *moved == '/' ? moved : entry->text, &paths);
    if (paths.count == 0)
        return 0;

    const char *newest = paths.items[paths.count - 1];
    int added = add_path(r, entry, newest, USE_ENTRY_POINT);
    if (added > 0)
        add_link(&r->layout, inside, newest);
    return added;
}

static int add_runtime(Resolver *r, const Runtime *runtime) {
    JSON_FOREACH (entry, runtime->entry_points)
        if (add_entry_point(r, entry) < 0)
            return -EINVAL;
    if (add_list(r, runtime->helpers, "", USE_HELPER) < 0 || add_list(r, runtime->mounts, "", USE_DATA) < 0)
        return -EINVAL;
    return add_list(r, runtime->etc, "/etc/", USE_DATA);
}

/* A Mount and a Link both start with their path. */
static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *) a, *(char *const *) b);
}

int layout_resolve(const Grant *grant, const Settings *settings, Layout *ret, Error *err) {
    Resolver r = { .settings = settings, .err = err };

    for (size_t i = 0; i < grant->runtime_count; i++)
        if (add_runtime(&r, grant->runtimes[i]) < 0) {
            layout_done(&r.layout);
            return policy_file_blame(grant->runtimes[i]->file, err);
        }

    if (r.layout.mount_count > 0)
        qsort(r.layout.mounts, r.layout.mount_count, sizeof(Mount), compare_paths);
    if (r.layout.link_count > 0)
        qsort(r.layout.links, r.layout.link_count, sizeof(Link), compare_paths);
    *ret = r.layout;
    return 0;
}

bool layout_has_entry_point(const Layout *l, const char *path) {
    for (size_t i = 0; i < l->program_count; i++)
        if (streq(l->programs[i].path, path))
            return true;
    return l->link_count > 0 && bsearch(&path, l->links, l->link_count, sizeof(Link), compare_paths);
}

void layout_done(Layout *l) {
    for (size_t i = 0; i < l->mount_count; i++)
        free(l->mounts[i].path);
    for (size_t i = 0; i < l->link_count; i++) {
        free(l->links[i].path);
        free(l->links[i].target);
    }
    for (size_t i = 0; i < l->program_count; i++) {
        free(l->programs[i].path);
        free(l->programs[i].name);
    }
    free(l->mounts);
    free(l->links);
    free(l->programs);
    *l = (Layout){ 0 };
}
