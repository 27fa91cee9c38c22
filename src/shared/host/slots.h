/* The layout of the state directory, which `sandboxctl setup` makes and the supervisor checks:
 *
 *   slots/<n>/{output,logs,scratch}   a quota project each; empty unless an operation holds the slot
 *   runs/                             the artifact store, one project, so that it cannot starve the slots
 *   cache/                            hashes and compiled filters; safe to delete
 *
 * The service user owns all of it, with mode 0700. A new file inherits the project id of its folder. */
#pragma once

#include "base/macro.h"

#define SLOTS_DEFAULT 32
#define SLOTS_MAX 256

#define SLOTS_DIR "slots"
#define STORE_DIR "runs"
#define CACHE_DIR "cache"

/* Quota projects do not nest, so each cap on the workspace is a project of its own. An area's number is part
 * of its project ids, which installed hosts keep on disk: add a new area at the end. */
typedef enum Area {
    AREA_OUTPUT,
    AREA_LOGS,
    AREA_SCRATCH, /* input, tmp and home */
    AREA_COUNT,
} Area;

typedef struct AreaTraits {
    const char *name; /* of the area's folder in a slot */
    /* The next two apply when the manifest states no count of files for the area. The first is the quota that
     * version 0.1.0 set, which a host may still have. The second leaves room for 100,000 files and their
     * folders. It is no higher, because every file has to be deleted before the result is sent. */
    uint64_t released_files, default_files;
} AreaTraits;

static inline const AreaTraits *area_traits(Area area) {
    static const AreaTraits table[] = {
        [AREA_OUTPUT] = { "output", 32768, 200000 },
        [AREA_LOGS] = { "logs", 4096, 4096 },
        [AREA_SCRATCH] = { "scratch", 32768, 200000 },
    };
    _Static_assert(ELEMENTS(table) == AREA_COUNT, "every area needs a row");

    if (area >= AREA_COUNT)
        abort();
    return &table[area];
}

static inline const char *area_name(Area area) {
    return area_traits(area)->name;
}

#define STORE_PROJECT UINT32_C(1213661184) /* "HW\0\0", far from the ids that people pick */

/* Project ids must never change. After the store's id come those of the first three areas, slot by slot. Each
 * further area has a block of its own, with one id for each slot. */
#define INTERLEAVED_AREAS 3
#define PROJECT_BLOCK_SIZE 4096
_Static_assert(SLOTS_MAX < PROJECT_BLOCK_SIZE, "the project ids of two areas would overlap");

static inline uint32_t slot_project(unsigned slot, Area area) {
    if (area < INTERLEAVED_AREAS)
        return STORE_PROJECT + 1 + slot * INTERLEAVED_AREAS + area;
    return STORE_PROJECT + area * PROJECT_BLOCK_SIZE + slot;
}
