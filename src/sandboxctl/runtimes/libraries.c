#include "sandboxctl/runtimes/libraries.h"

#include <gelf.h>
#include <glob.h>
#include <limits.h>
#include <link.h>

#include "base/alloc.h"
#include "base/fs.h"

#define DYNAMIC_ENTRIES_MAX 1024
#define LIBRARIES_MAX 1024
#define CONFIG_DEPTH_MAX 8

/* An open ELF file. Like the loader, we go by its segments alone, because sections can be stripped. */
typedef struct ElfFile {
    Elf *elf;
    GElf_Phdr *segments;
    size_t segment_count;
} ElfFile;

/* What one file asks of the loader. */
typedef struct Needs {
    char *loader;
    Strv names;
    /* Folders to search. Those of rpath are also searched for the needs of this file's libraries. */
    Strv rpath, runpath;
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

static void elf_file_done(ElfFile *file) {
    elf_end(file->elf);
    free(file->segments);
}

static bool is_for_this_machine(const GElf_Ehdr *header) {
    extern const ElfW(Ehdr) own __asm__("__ehdr_start"); /* The linker's name for this program's header. */

    return header->e_ident[EI_CLASS] == own.e_ident[EI_CLASS] &&
           header->e_ident[EI_DATA] == own.e_ident[EI_DATA] && header->e_machine == own.e_machine &&
           header->e_phentsize == own.e_phentsize && (header->e_type == ET_EXEC || header->e_type == ET_DYN);
}

/* Returns false unless fd is a program or a library for this machine. The caller frees file either way. */
static bool elf_file_open(int fd, ElfFile *file) {
    GElf_Ehdr header;

    (void) elf_version(EV_CURRENT);
    file->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!gelf_getehdr(file->elf, &header) || !is_for_this_machine(&header))
        return false;

    for (int i = 0; i < header.e_phnum; i++)
        if (!gelf_getphdr(file->elf, i, ARRAY_PUSH(file->segments, file->segment_count)))
            return false;
    return true;
}

static const GElf_Phdr *find_segment(const ElfFile *file, uint32_t type) {
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

/* Returns NULL unless a whole string, no longer than a path, lies at this offset in the file. */
static char *string_at(const ElfFile *file, uint64_t offset) {
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);

    if (!bytes || offset >= size || !memchr(bytes + offset, '\0', min_u64(size - offset, PATH_MAX)))
        return NULL;
    return xstrdup(bytes + offset);
}

static char *string_at_address(const ElfFile *file, uint64_t address) {
    for (const GElf_Phdr *s = file->segments; s < file->segments + file->segment_count; s++)
        if (s->p_type == PT_LOAD && address >= s->p_vaddr && address - s->p_vaddr < s->p_filesz)
            return string_at(file, s->p_offset + (address - s->p_vaddr));
    return NULL;
}

/* Adds the folders of an RPATH or a RUNPATH. A relative folder is skipped, because in a sandbox it would
 * refer to the workspace and not to this host. */
static void add_search_path(char *list, const char *origin, Strv *dirs) {
    for (char *dir; (dir = strsep(&list, ":"));) {
        const char *rest = startswith(dir, "$ORIGIN");
        if (!rest)
            rest = startswith(dir, "${ORIGIN}");
        if (rest || *dir == '/')
            strv_addf(dirs, "%s%s", rest ? origin : "", rest ? rest : dir);
    }
}

static bool read_dynamic(const ElfFile *file, const GElf_Phdr *segment, const char *origin, Needs *needs) {
    size_t size =
        min_u64(segment->p_filesz, gelf_fsize(file->elf, ELF_T_DYN, DYNAMIC_ENTRIES_MAX, EV_CURRENT));
    Elf_Data *entries = elf_getdata_rawchunk(file->elf, (int64_t) segment->p_offset, size, ELF_T_DYN);
    uint64_t strings = 0;
    GElf_Dyn entry;

    if (!entries)
        return false;
    for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag == DT_STRTAB)
            strings = entry.d_un.d_ptr;

    for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH)
            continue;
        autofree char *text = string_at_address(file, strings + entry.d_un.d_val);
        if (!text)
            return false;
        if (entry.d_tag == DT_NEEDED)
            strv_add(&needs->names, text);
        else
            add_search_path(text, origin, entry.d_tag == DT_RPATH ? &needs->rpath : &needs->runpath);
    }
    return true;
}

/* The caller frees needs, also after a failure. */
static int needs_read(const char *path, Needs *needs) {
    autofree char *origin = path_dirname(path);
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    autodone(elf_file) ElfFile file = { 0 };

    if (fd < 0)
        return -errno;
    if (!elf_file_open(fd, &file))
        return -ENOEXEC;

    const GElf_Phdr *loader = find_segment(&file, PT_INTERP), *dynamic = find_segment(&file, PT_DYNAMIC);
    if (loader && !(needs->loader = string_at(&file, loader->p_offset)))
        return -ENOEXEC;
    return !dynamic || read_dynamic(&file, dynamic, origin, needs) ? 0 : -ENOEXEC;
}

/* Collects the folders that ld.so.conf names. ldconfig builds the loader's cache from them, and sandboxes get
 * that cache. */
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

/* Searches dirs for a library. Like the loader, it skips a file that was built for another machine. */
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

/* Adds the libraries that one file needs to the search. rpath holds the RPATH folders of the files that were
 * read before, and gains this file's. */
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
