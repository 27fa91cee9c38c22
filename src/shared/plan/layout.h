/* Where a grant's runtimes really are on this host. Everything keeps its own path in the sandbox, with every
 * link that leads to it, since programs find their parts from there. */
#pragma once

#include "shared/policy/policy.h"

/* Names the browser that the runbook's variable may move. */
#define BROWSER_ENTRY_POINT "chromium"

typedef struct Mount {
    char *path; /* free of links */
    bool is_dir;
    bool executable;
    Hash hash; /* of a program; whoever makes the plan fills it in */
} Mount;

typedef struct Symlink {
    char *path, *target;
} Symlink;

/* Copied into the sandbox, not mounted. */
typedef struct OwnProgram {
    char *path;   /* in the sandbox */
    char *name;   /* in the executable directory; for a runtime's small program, its absolute path */
    char *script; /* if set, the program's text, and there is no such file */
    Hash hash;
} OwnProgram;

/* Mounts and links are in path order, and no path comes twice. One may lie inside a mounted folder. */
typedef struct Layout {
    Mount *mounts;
    size_t mount_count;
    Symlink *links;
    size_t link_count;
    OwnProgram *programs;
    size_t program_count;
} Layout;

/* Refuses, with file and line, a runtime that would mount something forbidden. */
int layout_resolve(const Grant *grant, const Settings *settings, Layout *ret, Error *err);
void layout_add_program(Layout *layout, const char *path, const char *name);
/* The host paths that a runtime's path stands for, in version order. Without wildcards, itself. */
void layout_expand(const char *pattern, Strv *paths);
/* Whether a path lies inside a mounted folder, and so is there already. */
bool layout_covers(const Layout *layout, const char *path);
/* Whether this entry point, a /sandbox/bin/NAME, is installed. */
bool layout_has_entry_point(const Layout *layout, const char *path);
void layout_done(Layout *layout);
