#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "shared/netlink/netlink.h"
#include "supervisor/network/link.h"
#include "supervisor/network/namespace.h"
#include "support.h"

static int create_after(const char *commands, Error *err) {
    Endpoints ends = endpoints_of((struct in_addr){ htonl(0xa9fec800) }, 3128);
    autodone(link) Link link = LINK_NONE;
    autofree char *script = xasprintf("PATH=$PATH:/usr/sbin; ip link set lo up && %s", commands);

    autoclose int sandbox = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    link.sandbox.route_fd = netlink_open(NETLINK_ROUTE);
    if (unshare(CLONE_NEWNET) < 0 || system(script) != 0) /* NOLINT(cert-env33-c) */
        return refuse(err, -EIO, "could not set the scene");
    return link_create(&link, &ends, sandbox, err);
}

/* The registry passes over a /30 that is in use, but the host can change after the lease. */
Test(link, a_conflict_on_the_host_is_refused_and_named) {
    static const char *const cases[][2] = {
        { "ip route add 169.254.0.0/16 dev lo", NULL },
        { "ip address add 169.254.200.1/32 dev lo", "169.254.200.1 conflicts with an address" },
        { "ip address add 169.254.200.2/32 dev lo", "169.254.200.2 conflicts with an address" },
        { "ip route add 169.254.128.0/17 dev lo", "169.254.200.1 conflicts with a route" },
        { "ip link add hwsba9fec800 type veth", "hwsba9fec800: File exists" },
    };
    Error *err = mmap(NULL, sizeof *err, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        autoclose int pidfd = -1;
        int status;

        pid_t pid = namespace_fork(CLONE_NEWNET, -1, &pidfd);
        if (pid == 0)
            _exit(create_after(cases[i][0], err) < 0);
        cr_assert(pid > 0 && waitpid(pid, &status, 0) == pid);
        cr_assert_eq(status != 0, cases[i][1] != NULL, "%s: %s", cases[i][0], err->message);
        if (cases[i][1])
            assert_contains(err->message, cases[i][1]);
    }
}
