#include "worker/statuses.h"

#include <microhttpd.h>

unsigned result_http_status(Reason reason) {
    switch (reason) {
    case REASON_INVALID_REQUEST:
        return MHD_HTTP_BAD_REQUEST;
    case REASON_REQUEST_TOO_LARGE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case REASON_CAPACITY_EXHAUSTED:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case REASON_HOST_NOT_READY:
    case REASON_REGISTRY_UNAVAILABLE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case REASON_SESSION_NOT_FOUND:
    case REASON_STEP_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case REASON_SESSION_ENDED:
    case REASON_STEP_FORGOTTEN:
        return MHD_HTTP_GONE;
    case REASON_STEP_ENDED:
    case REASON_STEP_LIMIT_REACHED: /* This is no 429, because waiting does not help. */
    case REASON_POLICY_CHANGED:
        return MHD_HTTP_CONFLICT;
    default:
        return MHD_HTTP_OK;
    }
}

unsigned strict_http_status(Reason reason) {
    switch (reason) {
    case REASON_NONE:
        return MHD_HTTP_OK;
    case REASON_PATH_NOT_ALLOWED:
    case REASON_INVALID_ARCHIVE:
        return MHD_HTTP_BAD_REQUEST;
    case REASON_UNKNOWN_OPERATION:
        return MHD_HTTP_FORBIDDEN;
    case REASON_ARTIFACT_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case REASON_TIMEOUT:
        return MHD_HTTP_GATEWAY_TIMEOUT;
    case REASON_DUPLICATE_OPERATION:
    case REASON_ARTIFACT_CONFLICT:
    case REASON_CANCELLED:
    case REASON_CANCELLED_BEFORE_START:
        return MHD_HTTP_CONFLICT;
    case REASON_WORKSPACE_QUOTA_EXCEEDED:
    case REASON_ARTIFACT_QUOTA_EXCEEDED:
    case REASON_MEMORY_LIMIT_EXCEEDED: /* A zip's whole directory is read into memory. */
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case REASON_SHUTTING_DOWN:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return result_http_status(reason) == MHD_HTTP_OK ? MHD_HTTP_INTERNAL_SERVER_ERROR
                                                         : result_http_status(reason);
    }
}
