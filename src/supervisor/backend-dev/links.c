#include "supervisor/backend-dev/links.h"

#include "base/alloc.h"
#include "shared/host/pool.h"
#include "supervisor/network/link-service.h"
#include "supervisor/sandbox/networking.h"

static OwnLinkService service = { .pidfd = -1 };
static Error start_failure;

static void links_stop(void) {
    own_link_service_done(&service);
}

void links_start(const Settings *settings) {
    /* The service would also end by itself once we are gone, but there may then be nobody to reap it. */
    if (own_link_service_start(&service, settings, getenv(POOL_VARIABLE), &start_failure) >= 0)
        (void) atexit(links_stop);
}

int backend_link_service(UNUSED const Settings *settings, char **ret_address, Error *err) {
    if (service.pidfd < 0)
        return refuse(err, -ECHILD, "%s", start_failure.message);
    *ret_address = xstrdup(service.address);
    return 0;
}
