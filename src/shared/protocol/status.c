#include "shared/protocol/status.h"

static const char *const status_names[STATUS_COUNT] = { "ok", "denied", "timeout", "cancelled", "error" };

static const struct {
    const char *name;
    Status status;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = { NULL, STATUS_OK },
    [REASON_INVALID_REQUEST] = { "invalid_request", STATUS_DENIED },
    [REASON_REQUEST_TOO_LARGE] = { "request_too_large", STATUS_DENIED },
    [REASON_UNKNOWN_OPERATION] = { "unknown_operation", STATUS_DENIED },
    [REASON_EXECUTABLE_NOT_ALLOWED] = { "executable_not_allowed", STATUS_DENIED },
    [REASON_RUNTIME_UNAVAILABLE] = { "runtime_unavailable", STATUS_DENIED },
    [REASON_NETWORK_NOT_PERMITTED] = { "network_not_permitted", STATUS_DENIED },
    [REASON_PATH_NOT_ALLOWED] = { "path_not_allowed", STATUS_DENIED },
    [REASON_ARTIFACT_NOT_FOUND] = { "artifact_not_found", STATUS_DENIED },
    [REASON_DUPLICATE_OPERATION] = { "duplicate_operation", STATUS_DENIED },
    [REASON_CAPACITY_EXHAUSTED] = { "capacity_exhausted", STATUS_DENIED },
    [REASON_PROXY_ONLY_UNAVAILABLE] = { "proxy_only_unavailable", STATUS_DENIED },
    [REASON_INVALID_ARCHIVE] = { "invalid_archive", STATUS_DENIED },
    [REASON_TIMEOUT] = { "timeout", STATUS_TIMEOUT },
    [REASON_CANCELLED] = { "cancelled", STATUS_CANCELLED },
    [REASON_CANCELLED_BEFORE_START] = { "cancelled_before_start", STATUS_CANCELLED },
    [REASON_CLIENT_DISCONNECTED] = { "client_disconnected", STATUS_CANCELLED },
    [REASON_SHUTTING_DOWN] = { "shutting_down", STATUS_CANCELLED },
    [REASON_OUTPUT_CAP_EXCEEDED] = { "output_cap_exceeded", STATUS_ERROR },
    [REASON_MEMORY_LIMIT_EXCEEDED] = { "memory_limit_exceeded", STATUS_ERROR },
    [REASON_WORKSPACE_QUOTA_EXCEEDED] = { "workspace_quota_exceeded", STATUS_ERROR },
    [REASON_ARTIFACT_QUOTA_EXCEEDED] = { "artifact_quota_exceeded", STATUS_ERROR },
    [REASON_ARTIFACT_CONFLICT] = { "artifact_conflict", STATUS_ERROR },
    [REASON_BROWSER_STEP_FAILED] = { "browser_step_failed", STATUS_ERROR },
    [REASON_HOST_NOT_READY] = { "host_not_ready", STATUS_ERROR },
    [REASON_REGISTRY_UNAVAILABLE] = { "registry_unavailable", STATUS_ERROR },
    [REASON_SANDBOX_SETUP_FAILED] = { "sandbox_setup_failed", STATUS_ERROR },
    [REASON_CLEANUP_FAILED] = { "cleanup_failed", STATUS_ERROR },
    [REASON_SUPERVISOR_LOST] = { "supervisor_lost", STATUS_ERROR },
    [REASON_SESSION_NOT_FOUND] = { "session_not_found", STATUS_DENIED },
    [REASON_SESSION_ENDED] = { "session_ended", STATUS_DENIED },
    [REASON_STEP_NOT_FOUND] = { "step_not_found", STATUS_DENIED },
    [REASON_STEP_FORGOTTEN] = { "step_forgotten", STATUS_DENIED },
    [REASON_STEP_ENDED] = { "step_ended", STATUS_DENIED },
    [REASON_STEP_LIMIT_REACHED] = { "step_limit_reached", STATUS_DENIED },
    [REASON_POLICY_CHANGED] = { "policy_changed", STATUS_DENIED },
};

const char *status_name(Status status) {
    return status_names[status];
}

Status status_from_name(const char *name) {
    Status status = 0;
    while (status < STATUS_COUNT && !streq(status_names[status], name))
        status++;
    return status;
}

const char *reason_name(Reason reason) {
    return reasons[reason].name;
}

Reason reason_from_name(const char *name) {
    Reason reason = REASON_NONE;
    while (name && reason < REASON_COUNT && !streq(reasons[reason].name, name))
        reason++;
    return reason;
}

Status reason_status(Reason reason) {
    return reasons[reason].status;
}
