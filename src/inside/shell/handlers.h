#pragma once

#include <stddef.h>

typedef struct Job {
    const char *directory;
    char **arguments; /* both end with NULL */
    char **environment;
    size_t argument_count;
} Job;

/* Each has the job's input on descriptor 0 and FD_REPORT open. It returns a HANDLER_* status, or becomes
 * another program. */
int handle_exec_argv(const Job *job);
int handle_browser_action(const Job *job);
int handle_artifact_write(const Job *job); /* the path */
int handle_artifact_read(const Job *job);  /* the offset and the length */
