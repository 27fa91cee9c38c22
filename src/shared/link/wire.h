/* What a supervisor and the link service say to each other, over a SOCK_SEQPACKET socket. A connection
 * carries one request and one reply. Neither holds anything that a caller wrote.
 *
 * During an upgrade the two programs may be of different versions, so a request's layout never changes. A new
 * layout needs a new LinkRequestType. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#define LINKS_PROGRAM "humanwork-sandbox-links"
/* The installed service's socket, in the runtime directory. */
#define LINKS_SOCKET_FILE "links.sock"

typedef enum LinkRequestType {
    /* Asks whether the service could make a link. It changes nothing, and passes no descriptor. */
    LINK_REQUEST_CHECK = 1,
    /* Passes a sandbox's network namespace, and asks for a link to it. The host's end is then up and has its
     * rules, and the sandbox's end is still down. The reply passes the socket that the rules belong to. The
     * link lasts until the supervisor deletes it or hangs up. */
    LINK_REQUEST_MAKE = 2,
} LinkRequestType;

typedef struct LinkRequest {
    uint32_t type;
    struct in_addr subnet; /* the leased /30 */
    uint32_t port;         /* the proxy's */
} LinkRequest;

typedef struct LinkReply {
    int32_t error; /* 0, or a negative errno that the message explains */
    int32_t host_index;
    char message[248];
} LinkReply;
