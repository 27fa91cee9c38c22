/* The backend of humanwork-sandbox-worker-dev, which accepts results of the development supervisor. */
#include <signal.h>
#include <sys/prctl.h>

#include "shared/verify/verify-development.h"
#include "worker/backend.h"

/* There is no seccomp filter, so that debuggers and sanitizers work. No systemd stops this worker either, so
 * it asks for SIGTERM when its parent, `sandboxctl dev`, ends. */
int backend_confine(Error *err) {
    return prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 ? fail(err, -errno, "follow the parent process") : 0;
}

Json *backend_verify(const Json *result, const SessionExpectations *expected) {
    return verify_development_session_result(result, expected);
}
