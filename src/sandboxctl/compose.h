/* Builds and sends the dispatches that sandboxctl writes on a person's behalf, including those that move
 * files (transfer.c). */
#pragma once

#include "sandboxctl/target.h"
#include "shared/protocol/dispatch.h"

#define DEFAULT_ORG "default"
#define DEFAULT_RUN "default"

/* As in a shell, a program that a signal ended gets this exit status plus the signal's number. */
#define EXIT_SIGNAL_BASE 128

/* clang-format off */
#define ORG_OPTION { "org", "ID", "The organisation (default: " DEFAULT_ORG ")" }
/* clang-format on */

/* Returns a dispatch with a new id, empty args, no network and no executables. */
Json *compose_dispatch(OperationKind kind, const char *org_id, const char *run_id);
/* Refuses text that is not UTF-8, which JSON cannot carry unchanged. `what` names the text in the message. */
int compose_check_text(const char *text, const char *what, Error *err);
/* Sends request with target_call(). The text and the ids come from request, and everything else from call. */
int compose_call(const Invocation *inv, const Json *request, const Call *call, Json **ret_reply, Error *err);

/* Turns a result that is not ok into a failure with the result's reason and message. Returns -ECANCELED if
 * the operation was cancelled, -EACCES if it was denied, and -EIO otherwise. */
int result_expect_ok(const Json *document, Error *err);

/* These upload and download one file. They return 0 and the operation's result whatever its status is.
 * local_path may be "-", for standard input or output. A download replaces the local file only once it is
 * complete. Like cp, it writes through a link, and applies mode only to a new file. */
int artifact_put(const Invocation *inv, const char *org_id, const char *run_id, const char *local_path,
                 const char *path, Json **ret_result, Error *err);
int artifact_get(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                 const char *local_path, mode_t mode, Json **ret_result, Error *err);
/* Like artifact_get(), for a local path that the user did not choose: a link or a device at that path is
 * replaced, and never written through. */
int artifact_get_over(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                      const char *local_path, mode_t mode, Json **ret_result, Error *err);
/* Lists a run's files as one array, asking for as many pages as that takes. prefix may be NULL. */
int artifacts_list(const Invocation *inv, const char *org_id, const char *run_id, const char *prefix,
                   Json **ret, Error *err);
