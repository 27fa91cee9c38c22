/* Dispatches that sandboxctl writes for a person, and what it does with their results. */
#pragma once

#include "sandboxctl/target.h"
#include "shared/protocol/dispatch.h"

#define DEFAULT_ORG "default"
#define DEFAULT_RUN "default"

/* As the shells have it: an exit status of this plus a signal's number. */
#define EXIT_SIGNAL_BASE 128

/* clang-format off */
#define ORG_OPTION { "org", "ID", "The organisation (default: " DEFAULT_ORG ")" }
/* clang-format on */

/* A dispatch with a new id, empty args, no network and no executables. */
Json *compose_dispatch(OperationKind kind, const char *org_id, const char *run_id);
/* Refuses text that JSON cannot carry unchanged. what is for the message. */
int compose_check_text(const char *text, const char *what, Error *err);
/* Fills in the call's request and ids, and makes it. */
int compose_call(const Invocation *inv, const Json *request, const Call *call, Json **ret_reply, Error *err);

/* Fails, with its reason and message, for a result that is not ok. -ECANCELED for a cancelled one, -EACCES
 * for a denied one. */
int result_expect_ok(const Json *result, Error *err);

/* Each gives the result whatever its status. local_path may be "-". A download replaces its file only when it
 * is whole. As with cp, it goes through a link, and mode is only for a file that is new. */
int artifact_put(const Invocation *inv, const char *org_id, const char *run_id, const char *local_path,
                 const char *path, Json **ret_result, Error *err);
int artifact_get(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                 const char *local_path, mode_t mode, Json **ret_result, Error *err);
/* For a name that the user did not choose: whatever has it is replaced, and never written through. */
int artifact_get_over(const Invocation *inv, const char *org_id, const char *run_id, const char *path,
                      const char *local_path, mode_t mode, Json **ret_result, Error *err);
/* Every page of a run's files, as one array. prefix may be NULL. */
int artifacts_list(const Invocation *inv, const char *org_id, const char *run_id, const char *prefix,
                   Json **ret, Error *err);
