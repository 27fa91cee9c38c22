/* The layout of the state directory, which `sandboxctl setup` makes and the supervisor checks:
 *
 *   slots/<n>/{output,logs,scratch}   a quota project each; empty unless an operation holds the slot
 *   runs/                             the artifact store, one project, so that it cannot starve the slots
 *   cache/                            hashes and compiled filters; safe to delete
 *
 * The service user owns all of it, with mode 0700. Project ids are inherited. */
#pragma once

#include "base/macro.h"

#define SLOTS_DEFAULT 32
#define SLOTS_MAX 256

#define SLOTS_DIR "slots"
#define STORE_DIR "runs"
#define CACHE_DIR "cache"

/* Projects do not nest, so each cap on the workspace is a project of its own. */
typedef enum Area {
    AREA_OUTPUT,
    AREA_LOGS,
    AREA_SCRATCH, /* input, tmp and home */
    AREA_COUNT,
} Area;

static inline const char *area_name(Area area) {
    return area == AREA_OUTPUT ? "output" : area == AREA_LOGS ? "logs" : "scratch";
}

/* Modest, because every file has to be deleted before the reply. */
static inline uint64_t area_max_inodes(Area area) {
    return area == AREA_OUTPUT ? 32768 : area == AREA_LOGS ? 4096 : 32768;
}

#define STORE_PROJECT UINT32_C(1213661184) /* "HW\0\0", far from the ids that people pick */

static inline uint32_t slot_project(unsigned slot, Area area) {
    return STORE_PROJECT + 1 + slot * AREA_COUNT + area;
}
