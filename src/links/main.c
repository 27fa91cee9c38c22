/* humanwork-sandbox-links: makes the link of each proxy-only sandbox, and the host's firewall rules for it.
 * It is the only part that has CAP_NET_ADMIN. It has a user of its own, and reads nothing but a supervisor's
 * three numbers and one descriptor; shared/link/wire.h has the requests.
 *
 *   supervisor ── links.sock ──> this service ── netlink ──> the host's end of the link, and its rules
 *                                     └──> systemd, which keeps each link's descriptors across a restart
 *
 * With --standalone it serves only the process that made its socket, and ends with that process. The
 * development backend and the rehearsal of a health check run it in this way. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "base/fd.h"
#include "base/log.h"
#include "links/fd-store.h"
#include "links/server.h"
#include "shared/link/wire.h"
#include "shared/netlink/netlink.h"

static void names_done(char ***names) {
    for (char **name = *names; name && *name; name++)
        free(*name);
    free(*names);
}

/* systemd passes the socket unit's descriptor first, and then the stored ones. */
static int take_listener(char ***ret_names, Error *err) {
    if (sd_listen_fds_with_names(true, ret_names) < 1 ||
        sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_SEQPACKET, true, NULL, 0) <= 0)
        return refuse(err, -EBADF, "no listening socket was passed: start " LINKS_PROGRAM ".socket");

    int r = fd_set_nonblocking(SD_LISTEN_FDS_START);
    return r < 0 ? fail(err, r, "prepare the listening socket") : SD_LISTEN_FDS_START;
}

static int prepare_server(LinkServer *server, Error *err) {
    const char *pool = getenv(POOL_VARIABLE);
    sigset_t stop;

    int r = pool_parse(pool && *pool ? pool : POOL_DEFAULT, &server->pool, err);
    if (r < 0)
        return r;
    server->route_fd = netlink_open(NETLINK_ROUTE);
    if (server->route_fd < 0)
        return fail(err, server->route_fd, "open a routing socket");

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    r = sd_event_new(&server->event);
    if (r >= 0)
        r = sd_event_add_signal(server->event, NULL, SIGTERM, NULL, NULL);
    if (r >= 0)
        r = sd_event_set_watchdog(server->event, true);
    return r < 0 ? fail(err, r, "create the event loop") : 0;
}

static int on_master_exit(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                          void *context) {
    LinkServer *server = context;

    link_server_remove_all(server);
    return sd_event_exit(server->event, EXIT_SUCCESS);
}

/* Makes the process that made the listener our master. */
static int follow_master(LinkServer *server, int listen_fd, Error *err) {
    struct ucred maker;

    if (getsockopt(listen_fd, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){ sizeof maker }) < 0)
        return fail(err, -errno, "identify the process to serve");
    server->master = maker.pid;

    int fd = server->master_pidfd = process_open(maker.pid);
    int r = fd < 0 ? fd : sd_event_add_io(server->event, NULL, fd, EPOLLIN, on_master_exit, server);
    return r < 0 ? fail(err, r, "watch the process to serve") : 0;
}

static int run(bool standalone, Error *err) {
    autodone(link_server) LinkServer server = { .route_fd = -1, .master_pidfd = -1 };
    autodone(names) char **names = NULL;

    int listen_fd = take_listener(&names, err);
    int r = listen_fd < 0 ? listen_fd : prepare_server(&server, err);
    if (r >= 0 && standalone)
        r = follow_master(&server, listen_fd, err);
    if (r >= 0)
        r = link_server_listen(&server, listen_fd, err);
    if (r < 0)
        return r;
    r = fd_store_recover(names, link_server_adopt, &server);
    if (r < 0)
        return fail(err, r, "take over the links of the previous process");

    (void) sd_notify(false, "READY=1");
    r = sd_event_loop(server.event);
    return r < 0 ? fail(err, r, "run the event loop") : r;
}

int main(int argc, char **argv) {
    bool standalone = argc == 2 && streq(argv[1], "--standalone");
    if (argc > 1 && !standalone) {
        fputs("Usage: " LINKS_PROGRAM " [--standalone]\n"
              "systemd starts this program, or else a supervisor.\n",
              stderr);
        return streq(argv[1], "--help") ? EXIT_SUCCESS : 2;
    }

    Error err = { 0 };
    int r = run(standalone, &err);
    if (r < 0)
        log_error("%s", err.message);
    return r < 0 ? EXIT_FAILURE : r;
}
