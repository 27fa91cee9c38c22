#include "shared/netlink/route.h"

#include <linux/rtnetlink.h>

static int on_route(const struct nlmsghdr *answer, void *context) {
    const struct rtmsg *found = mnl_nlmsg_get_payload(answer);

    *(KernelRoute *) context =
        (KernelRoute){ .is_local = found->rtm_type != RTN_UNICAST, .prefix_bits = found->rtm_dst_len };
    return MNL_CB_OK;
}

int route_find(int fd, int family, const void *address, KernelRoute *ret) {
    size_t size = family == AF_INET ? 4 : 16;
    struct rtmsg header = {
        .rtm_family = (uint8_t) family,
        .rtm_dst_len = (uint8_t) (size * 8),
        .rtm_flags = RTM_F_FIB_MATCH,
    };
    NetlinkBuffer buffer;
    KernelRoute route = { 0 };

    struct nlmsghdr *request = netlink_request(&buffer, RTM_GETROUTE, 0, &header, sizeof header);
    mnl_attr_put(request, RTA_DST, size, address);
    int r = netlink_call(fd, request, on_route, &route);

    /* These errors only say that the address leads nowhere: there is no route, the route is of the type
     * unreachable, prohibit or blackhole, or the kernel has no IPv6. */
    if (r < 0 && r != -ENETUNREACH && r != -EHOSTUNREACH && r != -EACCES && r != -EINVAL && r != -EOPNOTSUPP)
        return r;
    *ret = route;
    return 0;
}
