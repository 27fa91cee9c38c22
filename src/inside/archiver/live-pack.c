/* Packs a folder of a session's live workspace. Each file is taken as it is when its turn comes. */
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "inside/archiver/live-walk.h"
#include "inside/archiver/live.h"
#include "inside/archiver/pack.h"
#include "inside/live/location.h"
#include "shared/artifact-path/artifact-path.h"

typedef struct LivePacker {
    const char *prefix;
    uint64_t max_bytes;
    Packer *packer;
    PackedTree packed;
} LivePacker;

static int refuse_too_large(void) {
    return refuse_with(HANDLER_TOO_LARGE, "the archive is too large for a payload");
}

static int add(LivePacker *p, const char *name, const struct stat *st, const char *target, FILE *content) {
    ParcelHeader header = parcel_header_of(name, st, target);
    uint64_t bytes = content ? header.content_bytes : 0;
    Error err;

    if (packer_bytes(p->packer) + bytes > p->max_bytes)
        return refuse_too_large();
    int r = packer_add(p->packer, &header, name, target, content, &err);
    if (r == -ENODATA)
        return refuse_with(HANDLER_CHANGED, "another step shortened \"%.200s\" while it was read; try again",
                           name);
    p->packed.entries++;
    p->packed.files += content != NULL;
    p->packed.bytes += bytes;
    return handler_status_of(r, &err);
}

static int pack_entry(const LiveEntry *entry, void *context) {
    LivePacker *p = context;
    const char *name = entry->path + strlen(p->prefix);
    struct stat st;

    if (!S_ISREG(entry->st.st_mode))
        return add(p, name, &entry->st, entry->target, NULL);

    autoclose int fd = open_live(entry->dir_fd, entry->name, O_RDONLY);
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? HANDLER_OK : complain_of("read", entry->path);
    if (!S_ISREG(st.st_mode)) {
        errno = ESTALE;
        return complain_of("read", entry->path);
    }

    FILE *content = fdopen(move_fd(&fd), "r");
    if (!content)
        abort();
    int status = add(p, name, &st, NULL, content);
    (void) fclose(content);
    return status;
}

static int find_folder(const char *path, Location *at) {
    int status = location_find(path, at);

    if (status != HANDLER_OK)
        return status;
    if (at->st.st_mode == 0 || artifact_path_is_reserved(path))
        return refuse_missing(path);
    if (S_ISLNK(at->st.st_mode))
        return refuse_link(path);
    return S_ISDIR(at->st.st_mode)
               ? HANDLER_OK
               : refuse_with(HANDLER_BAD_PATH, "\"%.200s\" is a file, and not a folder", path);
}

static int pack_all(LivePacker *p, const Location *top) {
    Error err;

    int status = *p->prefix ? add(p, ".", &top->st, NULL, NULL) : HANDLER_OK;
    if (status == HANDLER_OK)
        status = live_walk(&(LiveWalk){ p->prefix, "", false, pack_entry, p });
    if (status == HANDLER_OK)
        status = handler_status_of(packer_finish(p->packer, &err), &err);
    p->packed.archive_bytes = packer_bytes(p->packer);
    return status == HANDLER_OK && p->packed.archive_bytes > p->max_bytes ? refuse_too_large() : status;
}

int live_pack(const char *folder, uint64_t max_inline_bytes) {
    autofree char *path = artifact_path_tidy(folder);
    autodone(location) Location top = LOCATION_CLOSED;
    autoptr(packer) Packer *packer = NULL;
    LivePacker p = { streq(folder, "/") ? "" : folder, max_inline_bytes > 0 ? max_inline_bytes : UINT64_MAX };
    Error err;

    int status = *p.prefix ? find_folder(path, &top) : HANDLER_OK;
    if (status != HANDLER_OK)
        return status;
    if (write(FD_REPORT, REPORT_STARTING, 1) != 1)
        return complain_of("read", folder);

    int r = packer_open(max_inline_bytes > 0 ? FD_REPORT : STDOUT_FILENO, &packer, &err);
    p.packer = packer;
    status = r < 0 ? handler_status_of(r, &err) : pack_all(&p, &top);
    if (status == HANDLER_OK && fd_write_all(FD_REPORT, &p.packed, sizeof p.packed) < 0)
        return complain_of("read", folder);
    return status;
}
