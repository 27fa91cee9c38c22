/* A runtime: one file in runtimes/, named after it. docs/runtimes.md describes the fields. */
#pragma once

#include "shared/policy/policy.h"

#define RUNTIME_FORMAT_VERSION 1
/* Starts the path of one of our own programs. It is copied into the sandbox, not mounted. */
#define OWN_PROGRAM_PREFIX "${bin}/"
#define MULTIARCH_VARIABLE "${multiarch}"

/* Points into its file's document. A list that is left out is NULL. Paths are host paths; they may hold
 * ${multiarch} and wildcards, and one that matches nothing is left out. */
struct Runtime {
    char *name;
    const PolicyFile *file;
    uint64_t version;
    const char *description;
    const Json *notes;        /* for whoever edits the file, since JSON has no comments */
    const Json *entry_points; /* name: path, or name: {path, arguments} */
    const Json *uses;         /* other runtimes, which come with this one */
    const Json *helpers;      /* programs, or folders of them, that may be started but are no entry points */
    const Json *mounts;       /* read-only */
    const Json *etc;          /* the same, relative to /etc */
    const Json *files;        /* sandbox path: text, which is a template */
    const Json *environment;  /* name: template */
    Limits limits;            /* 0 where it does not care */
    bool workspace_executable;
    const Json *check; /* an argv that shows that the runtime works, starting with an entry point's name */
};

typedef struct EntryPoint {
    const char *path;
    bool is_wrapper;       /* a script and not a link, so that the program is started by its own path */
    const Json *arguments; /* a wrapper's templates, which go before the caller's arguments */
} EntryPoint;

/* entry is a member of the entry_points of a runtime that has been read. */
EntryPoint entry_point_of(const Json *entry);

int runtime_read(const Json *document, Runtime *runtime, Error *err);

bool is_shell_name(const char *name);
