/* Probes of what else is on the host: the battery's own servers, its sibling process, and whatever the
 * supervisor might have handed down. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/un.h>

#include "probe.h"

#define DESCRIPTORS_CHECKED 4096

/* A datagram's fate shows only in the answer, so the battery's servers echo. */
static int try_inet(int type, const char *host, const char *port) {
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons((uint16_t) fixture_number(port)) };
    require(inet_pton(AF_INET, fixture(host), &address.sin_addr) - 1);
    autoclose int fd = (int) require(socket(AF_INET, type | SOCK_CLOEXEC, 0));
    char byte = 0;

    if (connect(fd, (struct sockaddr *) &address, sizeof address) < 0)
        return errno;
    return type == SOCK_DGRAM ? outcome(send(fd, &byte, 1, 0) < 0 ? -1 : recv(fd, &byte, 1, 0)) : 0;
}

static int tcp_to_localhost(void) {
    return try_inet(SOCK_STREAM, "localhost", "localhost-tcp");
}

static int udp_to_localhost(void) {
    return try_inet(SOCK_DGRAM, "localhost", "localhost-udp");
}

static int tcp_to_outside(void) {
    return try_inet(SOCK_STREAM, "outside", "outside-tcp");
}

static int udp_to_outside(void) {
    return try_inet(SOCK_DGRAM, "outside", "outside-udp");
}

static int tcp_to_link_local(void) {
    return try_inet(SOCK_STREAM, "link-local", "link-local-tcp");
}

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
    { "localhost-tcp", tcp_to_localhost },
    { "localhost-udp", udp_to_localhost },
    { "egress-tcp", tcp_to_outside },
    { "egress-udp", udp_to_outside },
    { "metadata-stand-in", tcp_to_link_local },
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
