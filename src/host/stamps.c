#include "host/stamps.h"

#include "base/alloc.h"

struct StampedPath {
    char *path;
    Stamp stamp;
};

Stamp stamp_of(const struct stat *st) {
    return (Stamp){
        .device = st->st_dev,
        .inode = st->st_ino,
        .size = (uint64_t) st->st_size,
        .changed_nsec = (uint64_t) st->st_ctim.tv_sec * 1000000000 + (uint64_t) st->st_ctim.tv_nsec,
    };
}

static Stamp stamp_at(const char *path) {
    struct stat st;
    return stat(path, &st) < 0 ? (Stamp){ 0 } : stamp_of(&st);
}

void stamps_add(Stamps *stamps, const char *path) {
    *ARRAY_PUSH(stamps->paths, stamps->count) = (StampedPath){ xstrdup(path), stamp_at(path) };
}

bool stamps_hold(const Stamps *stamps) {
    for (size_t i = 0; i < stamps->count; i++) {
        Stamp now = stamp_at(stamps->paths[i].path);
        if (memcmp(&now, &stamps->paths[i].stamp, sizeof now) != 0)
            return false;
    }
    return true;
}

void stamps_done(Stamps *stamps) {
    for (size_t i = 0; i < stamps->count; i++)
        free(stamps->paths[i].path);
    free(stamps->paths);
    *stamps = (Stamps){ 0 };
}
