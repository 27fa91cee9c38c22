/* An operation's writable space, as the supervisor sees it from outside. */
#pragma once

#include <sys/types.h>

#include "shared/host/slots.h"
#include "shared/plan/plan.h"

typedef struct Workspace {
    int slot_fd;
    int area_fds[AREA_COUNT];
} Workspace;

#define WORKSPACE_CLOSED ((Workspace){ -1, { -1, -1, -1 } })

/* Refuses unless the filesystem enforces these caps on an area's directory. */
int area_check_quota(int fd, unsigned slot, Area area, const WorkspaceCaps *caps, Error *err);

static inline bool workspace_is_open(const Workspace *w) {
    return w->area_fds[AREA_COUNT - 1] >= 0;
}

/* Opens one of the plan's SLOT_* folders. */
int workspace_open_folder(const Workspace *w, const char *folder);

/* Sets the three workspace caps in limits, as statfs() gives them. */
int workspace_read_back(const Workspace *w, Json *limits, Error *err);

/* Only the writer sees ENOSPC, so we look at what is left. Returns an area that is full, or AREA_COUNT. If
 * the program failed, an area that could not have taken one large write counts as well. */
Area workspace_full_area(const Workspace *w, bool program_failed);
/* The field of limits that caps it. */
const char *area_limit_name(Area area);

int workspace_clear(const Workspace *w, Error *err);
void workspace_done(Workspace *w);
