/* A proxy-only sandbox's network: a veth pair, firewall rules at both ends, and a proxy of its own.
 *
 *   sandbox: eth0 (.2) ── hwsb… (.1): host ── proxy ──> what the rules allow
 *
 * Nothing here can outlive the supervisor. The link and the sandbox's rules go with the sandbox's namespace,
 * the host's rules with a socket that the supervisor holds, and the proxy with its parent. */
#pragma once

#include <netinet/in.h>

#include "base/json.h"

typedef struct Network Network;

typedef struct NetworkSetup {
    pid_t pid; /* a process in the sandbox, whose user namespace was made under our user id */
    int pidfd;
    struct in_addr subnet; /* the leased /30 */
    uint16_t port;
    const char *proxy_program;
    int cgroup_fd; /* for the proxy, or -1 */
} NetworkSetup;

/* Does all that needs no request, and sees a connection from the sandbox arrive. Only this step needs
 * CAP_NET_ADMIN. A failure leaves no link behind. */
int network_prepare(const NetworkSetup *setup, Network **ret, Error *err);
/* The proxy starts to serve, by rules from egress_narrow(). */
int network_start(Network *network, const Json *rules, Error *err);
/* Ends the proxy, and sees the link gone. Safe to repeat. */
int network_finish(Network *network, Error *err);
/* After network_finish(): the result's "proxy" and "denials.egress". */
Json *network_report(const Network *network);
Json *network_denials(const Network *network);
/* Finishes if need be. Then it waits some 30 ms for the kernel to free what is already out of use, so it
 * belongs after the reply. */
void network_free(Network *network);
DEFINE_AUTOPTR(Network, network, network_free)

/* Gives up CAP_NET_ADMIN for good, if it is held. */
int network_drop_privilege(Error *err);
/* Whether this process may make links in its network namespace, as the kernel answers. Changes nothing. */
int network_check_privilege(Error *err);
/* That, and a rehearsal of all three steps with one request, in namespaces made for it. */
int network_probe(const char *proxy_program, uint16_t port, Error *err);
