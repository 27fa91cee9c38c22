#include <signal.h>
#include <sys/prctl.h>

#include "shared/verify/verify-development.h"
#include "worker/backend.h"

/* No filter, so that debuggers and sanitizers work. No systemd either, to stop what `sandboxctl dev` leaves.
 */
int backend_confine(Error *err) {
    return prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 ? fail(err, -errno, "follow the parent process") : 0;
}

Json *backend_verify(const Json *result, const Expectations *expected) {
    return verify_development_result(result, expected);
}
