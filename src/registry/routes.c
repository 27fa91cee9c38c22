#include "registry/routes.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

/* A dump that a change of routes has interrupted may lack some. */
#define DUMP_ATTEMPTS 8

DEFINE_AUTOPTR(struct mnl_socket, netlink, mnl_socket_close)

static int find_destination(const struct nlattr *attribute, void *address) {
    if (mnl_attr_get_type(attribute) == RTA_DST && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0)
        *(uint32_t *) address = ntohl(mnl_attr_get_u32(attribute));
    return MNL_CB_OK;
}

static int add_route(const struct nlmsghdr *message, void *taken) {
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    Prefix route = { .bits = header->rtm_dst_len };

    if (mnl_attr_parse(message, sizeof *header, find_destination, &route.address) < 0)
        return MNL_CB_ERROR;
    subnet_set_add_route(taken, route);
    return MNL_CB_OK;
}

static int routes_dump(SubnetSet *taken) {
    alignas(struct nlmsghdr) char buffer[32 * KIB];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof *header);
    request->nlmsg_type = RTM_GETROUTE;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    header->rtm_family = AF_INET;

    autoptr(netlink) struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!netlink || mnl_socket_sendto(netlink, request, request->nlmsg_len) < 0)
        return -errno;

    for (;;) {
        ssize_t n = mnl_socket_recvfrom(netlink, buffer, sizeof buffer);
        int r = n < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, (size_t) n, 0, 0, add_route, taken);
        if (r != MNL_CB_OK)
            return r == MNL_CB_STOP ? 0 : -errno;
    }
}

int routes_collect(SubnetSet *taken) {
    int r = -EINTR;
    for (unsigned attempt = 0; r == -EINTR && attempt < DUMP_ATTEMPTS; attempt++)
        r = routes_dump(taken);
    return r;
}
