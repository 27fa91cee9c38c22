#include "sandboxctl/runtimes/libraries.h"

#include <glob.h>
#include <limits.h>
#include <link.h>

#include "base/alloc.h"
#include "base/fs.h"

#define SEGMENTS_MAX 128
#define DYNAMIC_ENTRIES_MAX 1024
#define LIBRARIES_MAX 1024
#define CONFIG_DEPTH_MAX 8

typedef struct Elf {
    int fd;
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[SEGMENTS_MAX];
} Elf;

/* What one file asks of the loader. */
typedef struct Needs {
    char *loader;
    Strv names;
    Strv rpath, runpath; /* Only the first also serves the needs of what is loaded for this file. */
} Needs;

typedef struct Search {
    Libraries found;
    Strv names_seen;
    Strv system_dirs;
    Error *err;
} Search;

static void needs_done(Needs *n) {
    free(n->loader);
    strv_done(&n->names);
    strv_done(&n->rpath);
    strv_done(&n->runpath);
}

static bool read_at(int fd, void *data, size_t length, uint64_t offset) {
    return offset <= INT64_MAX && pread(fd, data, length, (off_t) offset) == (ssize_t) length;
}

static char *string_at(int fd, uint64_t offset) {
    char text[PATH_MAX];
    ssize_t n = offset <= INT64_MAX ? pread(fd, text, sizeof text, (off_t) offset) : -1;
    return n > 0 && memchr(text, '\0', (size_t) n) ? xstrdup(text) : NULL;
}

static bool read_headers(Elf *elf) {
    extern const ElfW(Ehdr) own __asm__("__ehdr_start"); /* The linker's name for this program's header. */
    const ElfW(Ehdr) *h = &elf->header;

    return read_at(elf->fd, &elf->header, sizeof *h, 0) && memcmp(h->e_ident, own.e_ident, EI_VERSION) == 0 &&
           h->e_machine == own.e_machine && (h->e_type == ET_EXEC || h->e_type == ET_DYN) &&
           h->e_phentsize == sizeof *elf->segments && h->e_phnum <= SEGMENTS_MAX &&
           read_at(elf->fd, elf->segments, h->e_phnum * sizeof *elf->segments, h->e_phoff);
}

static const ElfW(Phdr) * find_segment(const Elf *elf, uint32_t type) {
    for (size_t i = 0; i < elf->header.e_phnum; i++)
        if (elf->segments[i].p_type == type)
            return &elf->segments[i];
    return NULL;
}

static char *string_at_address(const Elf *elf, uint64_t address) {
    for (const ElfW(Phdr) *s = elf->segments; s < elf->segments + elf->header.e_phnum; s++)
        if (s->p_type == PT_LOAD && address >= s->p_vaddr && address - s->p_vaddr < s->p_filesz)
            return string_at(elf->fd, s->p_offset + (address - s->p_vaddr));
    return NULL;
}

/* A relative folder would be looked for in the workspace, so it says nothing about this host. */
static void add_search_path(char *list, const char *origin, Strv *dirs) {
    for (char *dir; (dir = strsep(&list, ":"));) {
        const char *rest = startswith(dir, "$ORIGIN");
        if (!rest)
            rest = startswith(dir, "${ORIGIN}");
        if (rest || *dir == '/')
            strv_addf(dirs, "%s%s", rest ? origin : "", rest ? rest : dir);
    }
}

static bool read_dynamic(const Elf *elf, const ElfW(Phdr) * segment, const char *origin, Needs *needs) {
    size_t count = min_u64(segment->p_filesz / sizeof(ElfW(Dyn)), DYNAMIC_ENTRIES_MAX), end = 0;
    autofree ElfW(Dyn) *entries = xcalloc(count + 1, sizeof *entries);
    uint64_t strings = 0;

    if (!read_at(elf->fd, entries, count * sizeof *entries, segment->p_offset))
        return false;
    for (; entries[end].d_tag != DT_NULL; end++)
        if (entries[end].d_tag == DT_STRTAB)
            strings = entries[end].d_un.d_ptr;

    for (const ElfW(Dyn) *e = entries; e < entries + end; e++) {
        if (e->d_tag != DT_NEEDED && e->d_tag != DT_RPATH && e->d_tag != DT_RUNPATH)
            continue;
        autofree char *text = string_at_address(elf, strings + e->d_un.d_val);
        if (!text)
            return false;
        if (e->d_tag == DT_NEEDED)
            strv_add(&needs->names, text);
        else
            add_search_path(text, origin, e->d_tag == DT_RPATH ? &needs->rpath : &needs->runpath);
    }
    return true;
}

/* On failure the caller still frees needs. */
static int needs_read(const char *path, Needs *needs) {
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    autofree char *origin = path_dirname(path);
    Elf elf = { fd };

    if (fd < 0)
        return -errno;
    if (!read_headers(&elf))
        return -ENOEXEC;

    const ElfW(Phdr) *loader = find_segment(&elf, PT_INTERP), *dynamic = find_segment(&elf, PT_DYNAMIC);
    if (loader && !(needs->loader = string_at(fd, loader->p_offset)))
        return -ENOEXEC;
    return !dynamic || read_dynamic(&elf, dynamic, origin, needs) ? 0 : -ENOEXEC;
}

/* The folders from which ldconfig made the cache that sandboxes get. */
static void read_loader_config(const char *pattern, unsigned depth,
                               Strv *dirs) { /* NOLINT(misc-no-recursion) */
    glob_t files = { 0 };

    (void) glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc && depth < CONFIG_DEPTH_MAX; i++) {
        autodone(buf) Buf text = { .limit = MIB };
        (void) file_read_at(AT_FDCWD, files.gl_pathv[i], &text);

        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
            line[strcspn(line, "#")] = '\0';
            char *at, *first = strtok_r(line, " \t\r", &at), *second = strtok_r(NULL, " \t\r", &at);
            if (first && second && streq(first, "include")) {
                autofree char *included = xasprintf("%s%s", *second == '/' ? "" : "/etc/", second);
                read_loader_config(included, depth + 1, dirs);
            } else if (first && *first == '/')
                strv_add_unique(dirs, first);
        }
    }
    globfree(&files);
}

/* Like the loader, passes over a file that is for another machine. */
static char *locate(const char *name, const Strv *dirs) {
    if (strchr(name, '/'))
        return *name == '/' && access(name, F_OK) == 0 ? xstrdup(name) : NULL;

    STRV_FOREACH (dir, dirs) {
        autofree char *real_dir = realpath(dir, NULL);
        autofree char *path = xasprintf("%s/%s", real_dir && strstr(dir, "/.") ? real_dir : dir, name);
        autodone(needs) Needs needs = { 0 };
        if (needs_read(path, &needs) >= 0)
            return move_ptr(&path);
    }
    return NULL;
}

static void append_all(Strv *to, const Strv *from) {
    strv_extend(to, (const char *const *) from->items);
}

/* Adds what one file needs to those that were found. rpath is that of the files before it, and grows. */
static int add_needs_of(Search *s, const char *path, Strv *rpath) {
    autodone(needs) Needs needs = { 0 };
    autodone(strv) Strv dirs = { 0 };

    int r = needs_read(path, &needs);
    if (r == -ENOEXEC)
        return refuse(s->err, r, "%s is neither a program for this machine nor a #! script", path);
    if (r < 0)
        return fail(s->err, r, "read %s", path);
    if (s->found.paths.count == 0)
        s->found.loader = move_ptr(&needs.loader);

    append_all(rpath, &needs.rpath);
    append_all(&dirs, needs.runpath.count > 0 ? &needs.runpath : rpath);
    append_all(&dirs, &s->system_dirs);
    STRV_FOREACH (name, &needs.names) {
        if (strv_contains(&s->names_seen, name))
            continue;
        if (s->names_seen.count == LIBRARIES_MAX)
            return refuse(s->err, -E2BIG, "%s needs more than %d libraries", path, LIBRARIES_MAX);
        char *library = locate(name, &dirs);
        if (!library)
            return refuse(s->err, -ENOENT, "%s needs %s, which the loader would not find", path, name);
        strv_add(&s->names_seen, name);
        strv_take(&s->found.paths, library);
    }
    return 0;
}

static void search_done(Search *s) {
    libraries_done(&s->found);
    strv_done(&s->names_seen);
    strv_done(&s->system_dirs);
}

int libraries_find(const char *program, Libraries *ret, Error *err) {
    autodone(search) Search s = { .err = err };
    autodone(strv) Strv rpath = { 0 };
    autofree char *real = realpath(program, NULL); /* $ORIGIN is where a program really is. */

    if (!real)
        return fail(err, -errno, "find %s", program);
    read_loader_config("/etc/ld.so.conf", 0, &s.system_dirs);
    strv_add_all(&s.system_dirs, "/lib/" MULTIARCH, "/usr/lib/" MULTIARCH, "/lib", "/usr/lib");

    int r = add_needs_of(&s, real, &rpath);
    for (size_t i = 0; i < s.found.paths.count && r >= 0; i++)
        r = add_needs_of(&s, s.found.paths.items[i], &rpath);
    if (r < 0)
        return r;
    *ret = s.found;
    s.found = (Libraries){ 0 };
    return 0;
}

void libraries_done(Libraries *libraries) {
    free(libraries->loader);
    strv_done(&libraries->paths);
    *libraries = (Libraries){ 0 };
}
