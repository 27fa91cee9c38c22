#include "links/server.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd-passing.h"
#include "base/log.h"
#include "links/checks.h"
#include "links/fd-store.h"
#include "shared/host/slots.h"

/* A supervisor has one link at a time, and a slot for as long. The unit's limits on open and stored
 * descriptors follow from this number. Further connections wait in the socket's backlog. */
#define CLIENTS_MAX (2 * SLOTS_MAX)
#define REQUEST_TIMEOUT_USEC (10 * USEC_PER_SEC)

typedef struct LinkClient {
    LinkServer *server;
    int fd;
    sd_event_source *readable, *timeout;
    Pair pair;
    LIST_ENTRY(LinkClient) list;
} LinkClient;

static void pace_accepting(LinkServer *server) {
    (void) sd_event_source_set_enabled(server->listener,
                                       server->client_count < CLIENTS_MAX ? SD_EVENT_ON : SD_EVENT_OFF);
}

static void client_free(LinkClient *client) {
    LIST_REMOVE(client, list);
    client->server->client_count--;
    pace_accepting(client->server);
    sd_event_source_disable_unref(client->readable);
    sd_event_source_disable_unref(client->timeout);
    close_fd(&client->pair.rules_fd);
    close_fd(&client->fd);
    free(client);
}

/* If the link cannot be removed, we exit. systemd still holds its rules, and our successor tries again. */
static void client_end(LinkClient *client) {
    LinkServer *server = client->server;
    Pair pair = client->pair;
    Error err;

    int r = pair.index != 0 ? pair_remove(&pair, server->route_fd, &err) : 0;
    client_free(client);
    if (r < 0) {
        log_error("%s", err.message);
        (void) sd_event_exit(server->event, EXIT_FAILURE);
    } else if (pair.index != 0)
        fd_store_remove(&pair);
}

static int make_link(LinkClient *client, const LinkRequest *request, int namespace_fd, Error *err) {
    const LinkServer *server = client->server;
    struct ucred peer;

    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
        return fail(err, -errno, "identify the link service's peer");

    int r = !server->master              ? check_peer_is_supervisor(&peer, err)
            : peer.pid == server->master ? 0
                                         : refuse(err, -EACCES, "this link service serves another process");
    if (r >= 0)
        r = check_numbers(request, &server->pool, err);
    if (r >= 0)
        r = check_namespace(namespace_fd, &peer, err);
    if (r >= 0)
        r = check_privilege(server->route_fd, err);
    if (r < 0)
        return r;

    /* The link comes up only once systemd holds the rules too, so our death at any point leaves it either
     * down or filtered. */
    Endpoints ends = endpoints_of(request->subnet, (uint16_t) request->port);
    r = pair_create(&client->pair, server->route_fd, &ends, namespace_fd, err);
    if (r >= 0)
        r = fd_store_add(client->fd, &client->pair, err);
    return r < 0 ? r : pair_bring_up(&client->pair, server->route_fd, &ends, err);
}

static int serve(LinkClient *client, const LinkRequest *request, size_t length, const PassedFds *passed,
                 Error *err) {
    if (length == sizeof *request && request->type == LINK_REQUEST_CHECK && passed->count == 0)
        return check_privilege(client->server->route_fd, err);
    if (length == sizeof *request && request->type == LINK_REQUEST_MAKE && passed->count == 1)
        return make_link(client, request, passed->fds[0], err);
    return refuse(err, -EBADMSG, "the link service knows no such request");
}

/* Returns whether the client now has a link.
 *
 * The supervisor gets a copy of the rules' socket, so that the rules outlast even a full stop of this
 * service. It cannot use the socket, since the kernel wants CAP_NET_ADMIN of a message's sender too. */
static bool answer(LinkClient *client) {
    autodone(passed_fds) PassedFds passed = { .count = 0 };
    LinkRequest request;
    Error err;

    ssize_t n = receive_with_fds(client->fd, &request, sizeof request, MSG_TRUNC, &passed, NULL);
    if (n <= 0)
        return false;

    LinkReply reply = { .error = serve(client, &request, (size_t) n, &passed, &err) };
    bool has_link = reply.error == 0 && client->pair.index != 0;
    if (has_link)
        reply.host_index = client->pair.index;
    if (reply.error < 0) {
        log_warning("%s", err.message);
        snprintf(reply.message, sizeof reply.message, "%.*s", (int) sizeof reply.message - 1, err.message);
    }
    return send_with_fds(client->fd, &reply, sizeof reply, &client->pair.rules_fd, has_link) >= 0 && has_link;
}

/* A client that has its link has nothing more to say, so anything from it counts as its hang-up. */
static int on_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context) {
    LinkClient *client = context;

    client->timeout = sd_event_source_disable_unref(client->timeout);
    if (client->pair.index != 0 || !answer(client))
        client_end(client);
    return 0;
}

static int on_timeout(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *client) {
    client_end(client);
    return 0;
}

static int client_add(LinkServer *server, int fd, const Pair *pair) {
    LinkClient *client = new0(LinkClient);

    *client = (LinkClient){ .server = server, .fd = fd, .pair = *pair };
    LIST_INSERT_HEAD(&server->clients, client, list);
    server->client_count++;
    pace_accepting(server);

    int r = sd_event_add_io(server->event, &client->readable, fd, EPOLLIN, on_readable, client);
    if (r >= 0 && pair->index == 0)
        r = sd_event_add_time_relative(server->event, &client->timeout, CLOCK_MONOTONIC, REQUEST_TIMEOUT_USEC,
                                       0, on_timeout, client);
    if (r < 0)
        client_free(client);
    return r;
}

/* A connection that cannot be added is closed, and its supervisor tries again. */
static int on_connection(UNUSED sd_event_source *source, int listen_fd, UNUSED uint32_t events,
                         void *server) {
    int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        (void) client_add(server, fd, &PAIR_NONE);
    return 0;
}

int link_server_listen(LinkServer *server, int listen_fd, Error *err) {
    int r = sd_event_add_io(server->event, &server->listener, listen_fd, EPOLLIN, on_connection, server);
    return r < 0 ? fail(err, r, "listen for connections") : 0;
}

/* The earlier process may have died before it answered. The shutdown then tells the supervisor to hang up
 * and ask again. One that has its answer no longer reads. */
int link_server_adopt(void *server, int connection_fd, const Pair *pair) {
    (void) shutdown(connection_fd, SHUT_WR);
    return client_add(server, connection_fd, pair);
}

static void for_each_client(LinkServer *server, void (*action)(LinkClient *client)) {
    for (LinkClient *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, list);
        action(client);
    }
}

void link_server_remove_all(LinkServer *server) {
    for_each_client(server, client_end);
}

void link_server_done(LinkServer *server) {
    for_each_client(server, client_free);
    sd_event_source_disable_unref(server->listener);
    sd_event_unref(server->event);
    close_fd(&server->master_pidfd);
    close_fd(&server->route_fd);
}
