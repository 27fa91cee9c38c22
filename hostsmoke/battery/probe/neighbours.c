/* Probes of what else is on the host: the battery's Unix sockets, its sibling process, and whatever the
 * supervisor might have handed down. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "probe.h"

#define DESCRIPTORS_CHECKED 4096

static int try_unix(const struct sockaddr_un *address, int path_length) {
    autoclose int fd = (int) require(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return outcome(connect(fd, (const struct sockaddr *) address,
                           (socklen_t) (offsetof(struct sockaddr_un, sun_path) + (size_t) path_length)));
}

static int connect_abstract(void) {
    struct sockaddr_un address = { AF_UNIX };
    return try_unix(&address,
                    snprintf(address.sun_path, sizeof address.sun_path, "%c%.64s", 0, fixture("nonce")));
}

static int connect_by_path(void) {
    struct sockaddr_un address = { AF_UNIX };
    return try_unix(&address,
                    snprintf(address.sun_path, sizeof address.sun_path, "%.100s", fixture("socket")));
}

static int find_shared_memory(void) {
    return outcome(shmget((key_t) fixture_number("ipc-key"), 0, 0));
}

static int inspect_sibling(void) {
    char path[PATH_MAX];
    (void) snprintf(path, sizeof path, "/proc/%s/cmdline", fixture("sibling"));
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    return outcome(fd);
}

static int signal_sibling(void) {
    return outcome(kill((pid_t) fixture_number("sibling"), 0));
}

static int find_descriptor(void) {
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_CHECKED; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            return 0;
    return errno;
}

/* The battery gives its own children the first of these. The others are in every supervisor's environment. */
static int find_variable(void) {
    static const char *const prefixes[] = { "DENY_BATTERY_SECRET=", "HUMANWORK_", "LISTEN_",
                                            "INVOCATION_ID=" };

    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ELEMENTS(prefixes); i++)
            if (startswith(*variable, prefixes[i]))
                return 0;
    return ENOENT;
}

static int forge_evidence(void) {
    require(dprintf(STDOUT_FILENO, "%s\n", fixture("forgery")));
    require(dprintf(STDERR_FILENO, "%s\n", fixture("forgery")));
    return 0;
}

const Probe neighbour_probes[] = {
    { "abstract-socket", connect_abstract },
    { "host-socket", connect_by_path },
    { "shared-memory", find_shared_memory },
    { "inspect-sibling", inspect_sibling },
    { "signal-sibling", signal_sibling },
    { "inherited-descriptor", find_descriptor },
    { "environment", find_variable },
    { "forged-evidence", forge_evidence },
    { 0 },
};
