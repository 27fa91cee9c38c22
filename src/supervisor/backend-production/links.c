/* In production all supervisors share one link service, whose socket systemd holds. */
#include "base/alloc.h"
#include "shared/link/wire.h"
#include "supervisor/sandbox/networking.h"

int backend_link_service(const Settings *settings, char **ret_address, UNUSED Error *err) {
    *ret_address = xasprintf("%s/" LINKS_SOCKET_FILE, settings->runtime_dir);
    return 0;
}
