#include "shared/cutover/programs.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/tree.h"
#include "shared/host/cache.h"
#include "shared/host/stamps.h"

#define PROGRAM_NAME_MAX_BYTES 200

typedef struct ListedProgram {
    char *name, *path;
    Stamp stamp; /* all zero unless the path leads to a regular file */
} ListedProgram;

typedef struct Inventory {
    const Settings *settings;
    ListedProgram *programs;
    size_t count;
    const char *folder_name, *folder_path; /* the folder that is being listed */
} Inventory;

static void inventory_done(Inventory *inventory) {
    for (size_t i = 0; i < inventory->count; i++) {
        free(inventory->programs[i].name);
        free(inventory->programs[i].path);
    }
    free(inventory->programs);
}

/* known is what lstat() said of the path, or NULL. */
static void add(Inventory *inventory, const char *name, const char *path, const struct stat *known) {
    struct stat st = known ? *known : (struct stat){ 0 };
    bool is_file = S_ISREG(st.st_mode) || (stat(path, &st) == 0 && S_ISREG(st.st_mode));

    *ARRAY_PUSH(inventory->programs, inventory->count) = (ListedProgram){
        .name = text_printable(name, PROGRAM_NAME_MAX_BYTES),
        .path = xstrdup(path),
        .stamp = is_file ? stamp_of(&st) : (Stamp){ 0 },
    };
}

/* A folder that a setting names need not have every program, and one that is not there cannot run. */
static void add_replacement(Inventory *inventory, const char *name, const char *shipped_path) {
    autofree char *path = settings_program(inventory->settings, name);
    autofree char *listed_name = xasprintf("in-use/%s", name);

    if (!streq(path, shipped_path) && (stat(path, &(struct stat){ 0 }) == 0 || errno != ENOENT))
        add(inventory, listed_name, path, NULL);
}

static int add_entry(const TreeEntry *entry, void *context) {
    Inventory *inventory = context;

    if (S_ISDIR(entry->st.st_mode))
        return TREE_CONTINUE;
    if (inventory->count >= PROGRAMS_MAX)
        return -E2BIG;

    autofree char *name = xasprintf("%s/%s", inventory->folder_name, entry->path);
    autofree char *path = xasprintf("%s/%s", inventory->folder_path, entry->path);
    add(inventory, name, path, &entry->st);
    if (inventory->folder_path == inventory->settings->running_dir)
        add_replacement(inventory, entry->path, path);
    return TREE_CONTINUE;
}

/* A folder that cannot be listed to its end is added as a program that cannot be read. */
static void add_folder(Inventory *inventory, const char *name, const char *path, bool required) {
    autoclose int fd = dir_open_at(AT_FDCWD, path);

    inventory->folder_name = name;
    inventory->folder_path = path;
    if (fd < 0 ? required || fd != -ENOENT : tree_walk(fd, add_entry, inventory) < 0)
        add(inventory, name, path, NULL);
}

/* Returns an empty hash unless the file that is opened is the one that was listed. */
static Hash hash_program(const ListedProgram *program, int cache_fd) {
    autoclose int fd = program->stamp.inode ? open(program->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    Hash hash = { "" };
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return hash;
    Stamp stamp = stamp_of(&st);
    if (memcmp(&stamp, &program->stamp, sizeof stamp) == 0)
        (void) cache_hash_file(cache_fd, program->path, fd, &hash);
    return hash;
}

Json *programs_hash(const Settings *settings, int cache_fd) {
    autodone(inventory) Inventory inventory = { settings };
    autofree char *smoke_dir = xasprintf("%s/../hostsmoke", settings->running_dir);
    autodone(buf) Buf source = { 0 }, cached = { 0 };
    bool cacheable = true;

    add(&inventory, "bwrap", settings->bwrap, NULL);
    add_folder(&inventory, "bin", settings->running_dir, true);
    add_folder(&inventory, "hostsmoke", smoke_dir, false);
    for (const ListedProgram *p = inventory.programs; p < inventory.programs + inventory.count; p++) {
        buf_append(&source, p->name, strlen(p->name) + 1);
        buf_append(&source, &p->stamp, sizeof p->stamp);
        cacheable &= stamp_is_settled(&p->stamp);
    }

    CacheKey key = { "programs", source.data, source.length };
    Json *hashes = NULL;
    if (cache_get(cache_fd, key, &cached) &&
        json_parse(buf_string(&cached), cached.length, JSON_LIMITS_DEFAULT, &hashes, NULL) >= 0)
        return hashes;

    hashes = json_new_object();
    for (const ListedProgram *p = inventory.programs; p < inventory.programs + inventory.count; p++) {
        Hash hash = hash_program(p, cache_fd);
        json_set(hashes, p->name, json_new_hash(&hash));
        cacheable &= *hash.text != '\0'; /* A failure to read may pass without any change to the file. */
    }
    if (cacheable) {
        autofree char *text = json_to_string(hashes, JSON_COMPACT);
        cache_put(cache_fd, key, text, strlen(text));
    }
    return hashes;
}
