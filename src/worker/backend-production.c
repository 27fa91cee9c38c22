#include <seccomp.h>
#include <sys/prctl.h>

#include "worker/backend.h"

DEFINE_AUTOPTR(void, filter, seccomp_release)

/* The worker must have no way to run anything but through a supervisor. Its unit cannot forbid execve(),
 * which starts the worker itself, and a pod has no unit. Supervisors run as the same user, so the calls that
 * reach into another process go too. */
static const int forbidden[] = {
    SCMP_SYS(execve),
    SCMP_SYS(execveat),
    SCMP_SYS(fork),
    SCMP_SYS(vfork),
    SCMP_SYS(clone),
    SCMP_SYS(clone3),
    SCMP_SYS(ptrace),
    SCMP_SYS(kill),
    SCMP_SYS(process_vm_readv),
    SCMP_SYS(process_vm_writev),
    SCMP_SYS(pidfd_getfd),
    SCMP_SYS(pidfd_send_signal),
    SCMP_SYS(io_uring_setup),
    SCMP_SYS(tkill),
    SCMP_SYS(rt_sigqueueinfo),
};

/* abort() needs the first, so these are forbidden only towards other processes. */
static const int forbidden_outwards[] = { SCMP_SYS(tgkill), SCMP_SYS(rt_tgsigqueueinfo) };

int backend_confine(Error *err) {
    autoptr(filter) void *filter = seccomp_init(SCMP_ACT_ALLOW);
    int r = filter ? 0 : -ENOMEM;

    for (size_t i = 0; i < ELEMENTS(forbidden) && r >= 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), forbidden[i], 0);
    for (size_t i = 0; i < ELEMENTS(forbidden_outwards) && r >= 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), forbidden_outwards[i], 1,
                             SCMP_A0(SCMP_CMP_NE, (scmp_datum_t) getpid()));
    if (r >= 0)
        r = seccomp_load(filter);
    /* A core file would hold the token, and callers' data. */
    if (r >= 0 && prctl(PR_SET_DUMPABLE, 0) < 0)
        r = -errno;
    return r < 0 ? fail(err, r, "confine the worker") : 0;
}

Json *backend_verify(const Json *result, const Expectations *expected) {
    return verify_result(result, expected);
}
