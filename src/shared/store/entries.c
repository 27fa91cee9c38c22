#include "shared/store/entries.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/host/stamps.h"

Entry *entries_add(Entries *entries, const char *path, const struct stat *st) {
    Entry *entry = ARRAY_PUSH(entries->items, entries->count);
    *entry = (Entry){
        .path = xstrdup(path),
        .is_dir = S_ISDIR(st->st_mode),
        .executable = S_ISREG(st->st_mode) && st->st_mode & S_IXUSR,
        .bytes = S_ISREG(st->st_mode) ? (uint64_t) st->st_size : 0,
        .modified = st->st_mtim,
        .inode = st->st_ino,
        .changed_nsec = stamp_of(st).changed_nsec,
    };
    return entry;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const Entry *) a)->path, ((const Entry *) b)->path);
}

void entries_sort(Entries *entries) {
    if (entries->count > 1)
        qsort(entries->items, entries->count, sizeof(Entry), compare_entries);
}

const Entry *entries_find(const Entries *entries, const char *path) {
    Entry key = { .path = (char *) path };
    return entries->count ? bsearch(&key, entries->items, entries->count, sizeof key, compare_entries) : NULL;
}

uint64_t entries_bytes(const Entries *entries) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < entries->count; i++)
        bytes += entries->items[i].skipped ? 0 : entries->items[i].bytes;
    return bytes;
}

void entries_done(Entries *entries) {
    for (size_t i = 0; i < entries->count; i++)
        free(entries->items[i].path);
    free(entries->items);
    *entries = (Entries){ 0 };
}

int entry_copy(const Entry *entry, int from_fd, int dir_fd, const char *name) {
    autoclose int fd =
        open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, entry->executable ? 0755 : 0644);
    int r = fd < 0 ? fd : file_copy(from_fd, fd, entry->bytes);
    if (r < 0)
        return r;
    if (futimens(fd, (struct timespec[]){ entry->modified, entry->modified }) < 0)
        return -errno;
    return move_fd(&fd);
}
