/* What the commands that work on a run's artifacts have in common. */
#pragma once

#include "sandboxctl/sessions/session-ref.h"
#include "shared/protocol/control.h"

/* clang-format off */
#define RUN_OPTION { "run", "ID", "The run (default: " DEFAULT_RUN ")" }
#define SESSION_OPTION { "session", "ID", "Work on this session's live /workspace/output, and not on a run" }
#define KEEP_LINKS_OPTION { "keep-links", NULL, "Also create links that may lead out of the local folder" }
/* clang-format on */

/* A run, and the command line that says how to reach it. */
typedef struct RunRef {
    const Invocation *inv;
    const char *org_id, *run_id;
    const SessionRef *session; /* If set, its live workspace stands in for the run. */
} RunRef;

/* Does a command's work on the run that --org and --run name, or on the session that --session names. */
int run_ref_work(const Invocation *inv, int (*work)(const RunRef *run, Error *err), Error *err);
/* Fails with -ENOENT, saying that the run or the session has nothing at the path. */
int run_ref_lacks(const RunRef *run, const char *path, Error *err);

/* Returns a control about the run, to which the caller adds the other fields. */
Json *run_ref_control(const RunRef *run, ControlKind kind);
/* Sends a control, or for a session the step that does the same. A refusal is a failure. */
int run_ref_ask(const RunRef *run, const Json *control, Json **ret_answer, Error *err);

/* Runs an artifact or tree operation on a path, with the content that call describes. more_args may be NULL.
 * Returns 0 and the result, whatever its status is. */
int run_ref_transfer(const RunRef *run, OperationKind kind, const char *path, const Json *more_args,
                     const Call *call, Json **ret_result, Error *err);
/* Ends put or get: prints the result with --json, and otherwise reports it only if it is not ok. */
int transfer_conclude(const Invocation *inv, const Json *result, Error *err);

/* Whether the path stands for the whole run, as "." and "./" do. */
bool path_is_whole_run(const char *path);
