/* How a sandbox ends with its supervisor in production. Each supervisor is a systemd unit, and systemd kills
 * whatever is left in the unit's cgroup when the supervisor ends. So a launch has nothing to arrange. */
#include "supervisor/sandbox/launch.h"

const uint64_t backend_child_namespaces = 0;

int backend_tie_child(UNUSED const ParentIds *parent, UNUSED Error *err) {
    return 0;
}
