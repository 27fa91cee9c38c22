/* A state file that is an array of fixed-size cells, so that saving one item costs one write however many
 * there are. A cell that was never written reads as zeros.
 *
 * No cell spans two pages, so a registry that is killed during a write leaves either the old cell or the new
 * one. Nothing is synced, because the state describes processes, and a power cut ends those too. */
#pragma once

#include "base/error.h"

/* The version is part of each file's name. Raise it when a stored struct changes. The new registry then finds
 * no state, so it treats every slot as orphaned, and tells the supervisors that reconnect to stop. A member
 * may be added at a struct's end under the same version, if the struct stays within the same power of two.
 * It reads as zero in older cells. */
#define STATE_VERSION "1"

typedef struct Cells {
    int fd;
    size_t size, stride;
    size_t written; /* the number of cells that the file had when it was opened */
} Cells;

#define CELLS_CLOSED ((Cells){ .fd = -1 })

/* Opens the file NAME.vSTATE_VERSION, and creates it if need be. A cell's size is at most 4096 bytes. */
int cells_open(int dir_fd, const char *name, size_t size, Cells *ret, Error *err);
void cells_done(Cells *cells);

void cells_read(const Cells *cells, size_t index, void *ret);
int cells_write(const Cells *cells, size_t index, const void *cell);

/* Stores a string in a cell's char array, cut short if it does not fit. NULL is stored as "". */
#define CELL_SET_TEXT(field, text) cell_set_text(field, sizeof(field), text)
void cell_set_text(char *field, size_t size, const char *text);
/* Terminates a string that was read from a cell, in case the file is damaged. */
#define CELL_END_TEXT(field) ((field)[sizeof(field) - 1] = '\0')

static inline const char *cell_text_or_null(const char *field) {
    return *field ? field : NULL;
}
