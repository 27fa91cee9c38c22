/* Decides who may run the production backend, and with which bwrap. */
#include "supervisor/instance/identity.h"

#include <sys/capability.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/protocol/result.h"
#include "supervisor/sandbox/backend.h"

const char backend_name[] = PRODUCTION_BACKEND;

int backend_enter(UNUSED const Settings *settings, Error *err) {
    if (getuid() == 0 || geteuid() == 0)
        return refuse(err, -EPERM,
                      "the supervisor does not run as root; its unit starts it as " SERVICE_USER);

    /* Our units grant no capability. But the drop-in of version 0.1.0 granted CAP_NET_ADMIN, and a host may
     * still have a copy of that file. */
    cap_t none = cap_init();
    int r = none && cap_set_proc(none) == 0 ? 0 : fail(err, -errno, "give up capabilities");
    cap_free(none);
    return r;
}

int backend_trust_bwrap(const Settings *settings, const Hash *hash, Error *err) {
    autofree char *path = xasprintf("%s/" BWRAP_PIN_FILE, settings->config_dir), *pin = NULL;

    int r = file_read_value_at(AT_FDCWD, path, &pin);
    if (r == -ENOENT)
        return refuse(err, r, "bwrap is not pinned; run `sandboxctl setup`");
    if (r < 0)
        return fail(err, r, "read the bwrap pin");
    if (!strcasestr(pin, hash_hex(hash)))
        return refuse(err, -EPERM,
                      "bwrap has changed since it was pinned; if you trust the new one, run "
                      "`sandboxctl setup --pin-bwrap`");
    return 0;
}

/* Production has every resource, so no flag is unknown. */
void backend_qualify_cleanup(UNUSED const Limiter *limiter, UNUSED Cleanup *cleanup) {
}
