#include "registry/routes.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>

#include "shared/netlink/netlink.h"

/* A dump may be incomplete if the routes changed while it was read. It is then repeated, up to this many
 * times. */
#define DUMP_ATTEMPTS 8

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
    const struct rtmsg header = { .rtm_family = AF_INET };
    NetlinkBuffer buffer;

    autoclose int fd = netlink_open(NETLINK_ROUTE);
    if (fd < 0)
        return fd;
    return netlink_call(fd, netlink_request(&buffer, RTM_GETROUTE, NLM_F_DUMP, &header, sizeof header),
                        add_route, taken);
}

int routes_collect(SubnetSet *taken) {
    int r = -EINTR;
    for (unsigned attempt = 0; r == -EINTR && attempt < DUMP_ATTEMPTS; attempt++)
        r = routes_dump(taken);
    return r;
}
