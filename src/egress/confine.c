#include "egress/confine.h"

#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/rlimit.h"
#include "egress/proxy.h"

#define HOSTS_FILE "etc/hosts"
/* The new root is built over a directory that every host has, and that is not needed for building it. */
#define NEW_ROOT "/proc"
#define ROOT_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

#define DESCRIPTORS_MAX (2 * EGRESS_CONNECTIONS_MAX + PROXY_SPARE_CONNECTIONS + 64)
#define HEAP_MAX_BYTES (256 * MIB)

/* The libraries are loaded and resolv.conf has been read by now. Only the hosts file must stay, because
 * c-ares opens it at each look-up. */
static int enter_empty_root(Error *err) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail(err, -errno, "make a mount namespace");
    if (mount("tmpfs", NEW_ROOT, "tmpfs", ROOT_FLAGS, "size=4k,mode=0755") < 0 || chdir(NEW_ROOT) < 0 ||
        mkdir("etc", 0755) < 0 || mknod(HOSTS_FILE, S_IFREG | 0444, 0) < 0)
        return fail(err, -errno, "make an empty root");
    if (mount("/" HOSTS_FILE, HOSTS_FILE, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
        return fail(err, -errno, "mount /" HOSTS_FILE);
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
        mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | ROOT_FLAGS, NULL) < 0)
        return fail(err, -errno, "leave the host's root");
    return 0;
}

static int set_limits(Error *err) {
    static const struct {
        Resource resource;
        rlim_t value;
    } limits[] = {
        { RLIMIT_NOFILE, DESCRIPTORS_MAX }, { RLIMIT_NPROC, 0 }, { RLIMIT_FSIZE, 0 }, { RLIMIT_CORE, 0 },
#ifndef __SANITIZE_ADDRESS__ /* ASan's shadow memory would count against this limit. */
        { RLIMIT_DATA, HEAP_MAX_BYTES },
#endif
    };

    for (size_t i = 0; i < ELEMENTS(limits); i++) {
        int r = rlimit_set(limits[i].resource, limits[i].value);
        if (r < 0)
            return fail(err, r, "set resource limit %d", limits[i].resource);
    }
    return 0;
}

static int drop_privileges(Error *err) {
    cap_t none = cap_init();
    int r = none && cap_set_proc(none) == 0 ? 0 : -errno;

    cap_free(none);
    if (r < 0)
        return fail(err, r, "drop capabilities");
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail(err, -errno, "set process attributes");
    return 0;
}

static int add_rules(scmp_filter_ctx filter) {
    static const int plain[] = {
        SCMP_SYS(splice),          SCMP_SYS(epoll_wait),    SCMP_SYS(epoll_pwait),  SCMP_SYS(epoll_pwait2),
        SCMP_SYS(epoll_ctl),       SCMP_SYS(read),          SCMP_SYS(pread64),      SCMP_SYS(write),
        SCMP_SYS(writev),          SCMP_SYS(recvfrom),      SCMP_SYS(recvmsg),      SCMP_SYS(sendto),
        SCMP_SYS(accept4),         SCMP_SYS(connect),       SCMP_SYS(shutdown),     SCMP_SYS(getsockname),
        SCMP_SYS(getsockopt),      SCMP_SYS(setsockopt),    SCMP_SYS(close),        SCMP_SYS(fcntl),
        SCMP_SYS(fstat),           SCMP_SYS(newfstatat),    SCMP_SYS(lseek),        SCMP_SYS(timerfd_create),
        SCMP_SYS(timerfd_settime), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(getrandom),
        SCMP_SYS(getpid),          SCMP_SYS(gettid),        SCMP_SYS(brk),          SCMP_SYS(munmap),
        SCMP_SYS(mremap),          SCMP_SYS(madvise),       SCMP_SYS(futex),        SCMP_SYS(restart_syscall),
        SCMP_SYS(exit_group),
    };
    const struct {
        int number;
        struct scmp_arg_cmp condition;
    } conditional[] = {
        { SCMP_SYS(socket), { 0, SCMP_CMP_EQ, AF_INET } },
        { SCMP_SYS(socket), { 0, SCMP_CMP_EQ, AF_INET6 } },
        { SCMP_SYS(openat), { 2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY } },
        { SCMP_SYS(mmap), { 2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0 } },
    };
    int r = 0;

    for (size_t i = 0; i < ELEMENTS(plain) && r >= 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain[i], 0);
    for (size_t i = 0; i < ELEMENTS(conditional) && r >= 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditional[i].number, 1, conditional[i].condition);
    return r;
}

/* A refused call fails with ENOSYS and does not kill the proxy, so that a library which tries a newer call
 * can fall back to an older one. */
static int load_filter(Error *err) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return fail(err, -ENOMEM, "start a seccomp filter");

    int r = add_rules(filter);
    if (r >= 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r < 0 ? fail(err, r, "load the seccomp filter") : 0;
}

int proxy_confine(Error *err) {
    int r = enter_empty_root(err);
    if (r >= 0)
        r = set_limits(err);
    if (r >= 0)
        r = drop_privileges(err);
    return r < 0 ? r : load_filter(err);
}
