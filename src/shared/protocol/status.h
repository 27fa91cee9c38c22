/* How an operation ends. The reason decides the status. */
#pragma once

#include "base/json-fields.h"

typedef enum Status {
    STATUS_OK,
    STATUS_DENIED,
    STATUS_TIMEOUT,
    STATUS_CANCELLED,
    STATUS_ERROR,
    STATUS_COUNT,
} Status;

typedef enum Reason {
    REASON_NONE,

    REASON_INVALID_REQUEST,
    REASON_REQUEST_TOO_LARGE,
    REASON_UNKNOWN_OPERATION,
    REASON_EXECUTABLE_NOT_ALLOWED,
    REASON_RUNTIME_UNAVAILABLE,
    REASON_NETWORK_NOT_PERMITTED,
    REASON_PATH_NOT_ALLOWED,
    REASON_ARTIFACT_NOT_FOUND,
    REASON_DUPLICATE_OPERATION,
    REASON_CAPACITY_EXHAUSTED,
    REASON_PROXY_ONLY_UNAVAILABLE,
    REASON_INVALID_ARCHIVE, /* only for tree_write, because the verifier of version 0.1.0 does not know it */

    REASON_TIMEOUT,

    REASON_CANCELLED,
    REASON_CANCELLED_BEFORE_START,
    REASON_CLIENT_DISCONNECTED,
    REASON_SHUTTING_DOWN,

    REASON_OUTPUT_CAP_EXCEEDED,
    REASON_MEMORY_LIMIT_EXCEEDED,
    REASON_WORKSPACE_QUOTA_EXCEEDED,
    REASON_ARTIFACT_QUOTA_EXCEEDED,
    REASON_ARTIFACT_CONFLICT,
    REASON_BROWSER_STEP_FAILED,
    REASON_HOST_NOT_READY,
    REASON_REGISTRY_UNAVAILABLE,
    REASON_SANDBOX_SETUP_FAILED,
    REASON_CLEANUP_FAILED,
    REASON_SUPERVISOR_LOST,

    /* Only sessions have these. */
    REASON_SESSION_NOT_FOUND,
    REASON_SESSION_ENDED,
    REASON_STEP_NOT_FOUND,
    REASON_STEP_FORGOTTEN,
    REASON_STEP_ENDED,
    REASON_STEP_LIMIT_REACHED,
    REASON_POLICY_CHANGED,

    REASON_COUNT,
} Reason;

const char *status_name(Status status);
/* Returns STATUS_COUNT for NULL, and for a name that is none of ours. */
Status status_from_name(const char *name);

/* Returns NULL for REASON_NONE. */
const char *reason_name(Reason reason);
/* Returns REASON_NONE for NULL, and REASON_COUNT for a name that is none of ours. */
Reason reason_from_name(const char *name);
Status reason_status(Reason reason);

/* Why an operation does not end as ok. The reason is for programs, and the message is for people. */
typedef struct Verdict {
    Reason reason;
    Error err;
} Verdict;

/* If code is a failure, which verdict->err already describes, this gives it a reason. Returns the code. */
static inline int verdict_blame(Verdict *verdict, Reason reason, int code) {
    if (code < 0)
        verdict->reason = reason;
    return code;
}

/* Sets both the reason and the message, and returns -EINVAL. */
#define reject(verdict, reason, ...) \
    verdict_blame(verdict, reason, refuse(&(verdict)->err, -EINVAL, __VA_ARGS__))
/* Does the same, and starts the message with the place of a JSON value, such as "args.argv[2]". */
#define reject_value(verdict, reason, value, ...) \
    verdict_blame(verdict, reason, json_refuse(value, &(verdict)->err, __VA_ARGS__))
