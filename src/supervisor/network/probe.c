/* The health check of proxy-only networking. It builds a whole network between two new namespaces, which
 * stand in for the host and the sandbox. So the real host's links and rules are not touched, and no lease is
 * needed. */

#include <poll.h>
#include <sched.h>

#include "base/clock.h"
#include "base/fd.h"
#include "supervisor/network/endpoints.h"
#include "supervisor/network/namespace.h"
#include "supervisor/network/network.h"

#define PROBE_SUBNET UINT32_C(0xa9fe8000) /* 169.254.128.0 */
#define PROBE_TIMEOUT_USEC (60 * USEC_PER_SEC)

static int expect_refusal(const NetworkSetup *setup, Error *err) {
    static const char request[] = "CONNECT probe.invalid:443 HTTP/1.1\r\n\r\n";
    Endpoints ends = endpoints_of(setup->subnet, setup->port);
    struct sockaddr_in proxy = endpoints_proxy(&ends);
    uint64_t deadline = now_usec() + PROBE_TIMEOUT_USEC;
    autodone(inside) Inside inside = INSIDE_CLOSED;
    char answer[64] = "";

    int r = inside_open(setup->pid, setup->pidfd, &inside, err);
    if (r < 0)
        return r;
    if ((connect(inside.tcp_fd, (const struct sockaddr *) &proxy, sizeof proxy) < 0 &&
         errno != EINPROGRESS) ||
        fd_wait(inside.tcp_fd, POLLOUT, deadline) < 0 ||
        send(inside.tcp_fd, request, strlen(request), MSG_NOSIGNAL) < 0 ||
        fd_wait(inside.tcp_fd, POLLIN, deadline) < 0 ||
        recv(inside.tcp_fd, answer, sizeof answer - 1, 0) < 0 || !startswith(answer, "HTTP/1.1 403 "))
        return refuse(err, -EPROTO, "the proxy did not refuse a request that its rules do not allow");
    return 0;
}

static int rehearse(const char *proxy_program, uint16_t port, Error *err) {
    NetworkSetup setup = {
        .subnet = { htonl(PROBE_SUBNET) },
        .port = port,
        .proxy_program = proxy_program,
        .cgroup_fd = -1,
    };
    autodone(pipe) Pipe ready = PIPE_CLOSED;

    int r = pipe_open(&ready);
    setup.pid = r < 0 ? r : namespace_fork(CLONE_NEWNET, -1, &setup.pidfd);
    if (setup.pid < 0)
        return fail(err, setup.pid, "make a network namespace");
    close_fd(&ready.write);
    if (setup.pid == 0)
        _exit(pause());
    (void) fd_wait(ready.read, POLLIN, now_usec() + PROBE_TIMEOUT_USEC);

    /* The network is not freed, because this process is about to end. */
    autoptr(json) Json *rules = json_new_object();
    Network *network = NULL;
    r = network_prepare(&setup, &network, err);
    if (r >= 0)
        r = network_start(network, rules, err);
    if (r >= 0)
        r = expect_refusal(&setup, err);
    if (network) {
        int finished = network_finish(network, r < 0 ? NULL : err);
        r = r < 0 ? r : finished;
    }
    child_end(&setup.pidfd);
    return r;
}

int network_probe(const char *proxy_program, uint16_t port, Error *err) {
    autodone(pipe) Pipe outcome = PIPE_CLOSED;
    struct {
        int r;
        Error err;
    } report = { 0 };
    int pidfd = -1;

    int r = network_check_privilege(err);
    if (r < 0)
        return r;
    r = pipe_open(&outcome);
    pid_t pid = r < 0 ? r : namespace_fork(CLONE_NEWNET, -1, &pidfd);
    if (pid < 0)
        return fail(err, pid, "make a network namespace");
    if (pid == 0) {
        report.r = rehearse(proxy_program, port, &report.err);
        _exit(fd_write_all(outcome.write, &report, sizeof report) < 0);
    }

    close_fd(&outcome.write);
    bool answered = fd_wait(outcome.read, POLLIN, now_usec() + PROBE_TIMEOUT_USEC) > 0 &&
                    read(outcome.read, &report, sizeof report) == sizeof report;
    child_end(&pidfd);
    if (!answered)
        return refuse(err, -ECHILD, "the rehearsal of a proxy-only network ended without an answer");
    return report.r < 0 ? refuse(err, report.r, "%s", report.err.message) : 0;
}
