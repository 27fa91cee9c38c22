/* A state file of equal cells, so that saving one thing costs one write however many there are. No cell spans
 * two pages, so a process that is killed leaves the old cell or the new one. Nothing is synced: the state
 * describes processes, which a power cut ends too. A cell that was never written reads as zeros. */
#pragma once

#include "base/error.h"

/* Part of each file's name. Raise it when a stored struct changes. A registry that finds no state trusts no
 * slot, and tells the supervisors that come back to stop. */
#define STATE_VERSION "1"

typedef struct Cells {
    int fd;
    size_t size, stride;
    size_t written; /* no cell from here on had been written when the file was opened */
} Cells;

#define CELLS_CLOSED ((Cells){ .fd = -1 })

/* size is 4096 at most. */
int cells_open(int dir_fd, const char *name, size_t size, Cells *ret, Error *err);
void cells_done(Cells *cells);

void cells_read(const Cells *cells, size_t index, void *ret);
int cells_write(const Cells *cells, size_t index, const void *cell);

/* For the strings in a cell. NULL is stored as "". */
#define CELL_SET_TEXT(field, text) cell_set_text(field, sizeof(field), text)
void cell_set_text(char *field, size_t size, const char *text);
/* A damaged file must not give a string without an end. */
#define CELL_END_TEXT(field) ((field)[sizeof(field) - 1] = '\0')

static inline const char *cell_text_or_null(const char *field) {
    return *field ? field : NULL;
}
