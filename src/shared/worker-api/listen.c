#include "shared/worker-api/listen.h"

#include <netdb.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"

DEFINE_AUTOPTR(struct addrinfo, addrinfo, freeaddrinfo)

static int resolve(const char *address, struct addrinfo **ret, Error *err) {
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || colon == address || parse_u64(colon + 1, &port) < 0 || port > UINT16_MAX)
        return refuse(err, -EINVAL, "--listen takes HOST:PORT, such as " LISTEN_DEFAULT ", not \"%s\"",
                      address);

    size_t bracket = *address == '[' && colon[-1] == ']';
    autofree char *host = xmemdup0(address + bracket, (size_t) (colon - address) - 2 * bracket);
    struct addrinfo hints = {
        .ai_flags = AI_NUMERICSERV,
        /* Most clients reach "localhost" over IPv4, or try that first. */
        .ai_family = streq(host, "localhost") ? AF_INET : AF_UNSPEC,
        .ai_socktype = SOCK_STREAM,
    };
    int r = getaddrinfo(host, colon + 1, &hints, ret);
    return r != 0 ? refuse(err, -EINVAL, "listen on %s: %s", address, gai_strerror(r)) : 0;
}

int listen_on(const char *address, Error *err) {
    autoptr(addrinfo) struct addrinfo *found = NULL;
    int r = resolve(address, &found, err);
    if (r < 0)
        return r;

    autoclose int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return errno == EADDRINUSE
                   ? refuse(err, -EADDRINUSE, "%s is in use; choose another port with --listen", address)
                   : fail(err, -errno, "listen on %s", address);
    return move_fd(&fd);
}

int listener_url(int fd, char **ret, Error *err) {
    struct sockaddr_storage address = { 0 };
    socklen_t length = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];

    if (getsockname(fd, (struct sockaddr *) &address, &length) < 0 ||
        getnameinfo((struct sockaddr *) &address, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail(err, -errno, "read the listening address");

    if (address.ss_family == AF_INET6)
        *ret = xasprintf("http://[%s]:%s", streq(host, "::") ? "::1" : host, port);
    else
        *ret = xasprintf("http://%s:%s", streq(host, "0.0.0.0") ? "127.0.0.1" : host, port);
    return 0;
}
