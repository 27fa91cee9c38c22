/* The development backend is for hosts without delegated cgroups or project quotas. It has the same
 * namespaces, seccomp filter and Landlock rules as production, and weaker limits. No verifier accepts its
 * results. */
#include <grp.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "shared/protocol/result.h"
#include "supervisor/backend-dev/links.h"
#include "supervisor/instance/identity.h"
#include "supervisor/sandbox/backend.h"

const char backend_name[] = DEVELOPMENT_BACKEND;

static int keep_capabilities(const cap_value_t *wanted, size_t count) {
    cap_t held = cap_get_proc(), kept = cap_init();
    int r = held && kept ? 0 : -errno;

    for (size_t i = 0; i < count && r >= 0; i++) {
        cap_flag_value_t value = CAP_CLEAR;
        if (cap_get_flag(held, wanted[i], CAP_PERMITTED, &value) < 0 ||
            cap_set_flag(kept, CAP_PERMITTED, 1, &wanted[i], value) < 0 ||
            cap_set_flag(kept, CAP_EFFECTIVE, 1, &wanted[i], value) < 0)
            r = -errno;
    }
    if (r >= 0 && cap_set_proc(kept) < 0)
        r = -errno;
    cap_free(held);
    cap_free(kept);
    return r;
}

static int become_nobody(void) {
    return prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
                   setresuid(NOBODY, NOBODY, NOBODY) < 0 || prctl(PR_SET_KEEPCAPS, 0) < 0
               ? -errno
               : 0;
}

/* If root started us, we become nobody. We keep the right to reach root's checkout and state, which the
 * spawner loses when it enters its user namespace. The right to make links passes to our link service. */
int backend_enter(const Settings *settings, Error *err) {
    static const cap_value_t kept[] = { CAP_DAC_OVERRIDE, CAP_NET_ADMIN };

    if (!getenv("HUMANWORK_SANDBOX_ROOT")) /* The default directory is production's. */
        return refuse(err, -EINVAL, "the development supervisor is started by `sandboxctl --dev`");

    autoclose int root_fd = dir_make_at(AT_FDCWD, settings->root, 0700);
    if (root_fd < 0)
        return fail(err, root_fd, "create the state directory");

    int r = geteuid() == 0 ? become_nobody() : 0;
    if (r >= 0 && settings->proxy_port > 0 && (r = keep_capabilities(kept, 2)) >= 0)
        links_start(settings);
    if (r >= 0)
        r = keep_capabilities(kept, 1);
    return r < 0 ? fail(err, r, "give up privilege") : 0;
}

/* The development backend pins no bwrap. Its hash still enters sandboxProfileHash. */
int backend_trust_bwrap(UNUSED const Settings *settings, UNUSED const Hash *hash, UNUSED Error *err) {
    return 0;
}

void backend_qualify_cleanup(const Limiter *limiter, Cleanup *cleanup) {
    cleanup->quota_released = FLAG_UNKNOWN;
    if (!limiter || !limiter_cgroup(limiter))
        cleanup->cgroup_killed = cleanup->cgroup_removed = FLAG_UNKNOWN;
}
