#include "links/pair.h"

#include <arpa/inet.h>

#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "shared/link/end.h"
#include "shared/link/firewall.h"
#include "shared/netlink/route.h"

/* Many hosts have a catch-all route for 169.254.0.0/16. Only a narrower route shows that the host really uses
 * an address in that range. */
#define LINK_LOCAL_PREFIX_BITS 16

static int check_unused(int route_fd, struct in_addr address, Error *err) {
    char text[INET_ADDRSTRLEN];
    KernelRoute route;

    inet_ntop(AF_INET, &address, text, sizeof text);
    int r = route_find(route_fd, AF_INET, &address, &route);
    if (r < 0)
        return fail(err, r, "look up the route to %s", text);
    if (route.is_local || route.prefix_bits > LINK_LOCAL_PREFIX_BITS)
        return refuse(err, -EADDRINUSE, "the leased address %s conflicts with %s of the host", text,
                      route.is_local ? "an address" : "a route");
    return 0;
}

/* Describes one end of the pair. We choose its hardware address, because udev would replace a random one a
 * moment later, and the other end's ARP cache would then be wrong. */
static void put_end(struct nlmsghdr *request, const char *name, struct in_addr address) {
    uint8_t hardware_address[6] = { 0x02 };

    memcpy(hardware_address + 2, &address, sizeof address);
    mnl_attr_put_strz(request, IFLA_IFNAME, name);
    mnl_attr_put(request, IFLA_ADDRESS, sizeof hardware_address, hardware_address);
    mnl_attr_put_u32(request, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(request, IFLA_NUM_RX_QUEUES, 1);
}

static int add_pair(int route_fd, const char *name, const Endpoints *ends, int namespace_fd) {
    NetlinkBuffer buffer;
    struct nlmsghdr *request = link_request(&buffer, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0);

    put_end(request, name, ends->host);
    struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);
    mnl_attr_put_strz(request, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(request, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
    put_end(request, SANDBOX_LINK_NAME, ends->sandbox);
    mnl_attr_put_u32(request, IFLA_NET_NS_FD, (uint32_t) namespace_fd);
    mnl_attr_nest_end(request, peer);
    mnl_attr_nest_end(request, data);
    mnl_attr_nest_end(request, info);
    return netlink_call(route_fd, request, NULL, NULL);
}

int pair_create(Pair *pair, int route_fd, const Endpoints *ends, int namespace_fd, Error *err) {
    LinkName name = endpoints_link_name(ends);
    LinkEnd host = { route_fd };

    int r = check_unused(route_fd, ends->host, err);
    if (r >= 0)
        r = check_unused(route_fd, ends->sandbox, err);
    if (r < 0)
        return r;

    r = add_pair(route_fd, name.text, ends, namespace_fd);
    if (r >= 0)
        r = link_end_find(&host, name.text);
    if (r < 0)
        return fail(err, r, "make the veth link %s", name.text);

    *pair = (Pair){ ntohl(ends->subnet.s_addr), host.index, netlink_open(NETLINK_NETFILTER) };
    if (pair->rules_fd < 0)
        return fail(err, pair->rules_fd, "open an nftables socket");
    return firewall_load_host(pair->rules_fd, host.index, ends, err);
}

int pair_bring_up(const Pair *pair, int route_fd, const Endpoints *ends, Error *err) {
    LinkName name = subnet_link_name(pair->subnet);

    /* Disabling IPv6 keeps even its multicast route off the link. A failure, as where /proc/sys is read-only,
     * is safe: the link still gets no IPv6 address, and both firewalls drop the protocol. */
    autofree char *disable_ipv6 = xasprintf("/proc/sys/net/ipv6/conf/%s/disable_ipv6", name.text);
    (void) file_write_value_at(AT_FDCWD, disable_ipv6, "1");

    int r = link_end_configure(&(LinkEnd){ route_fd, pair->index }, ends->host);
    return r < 0 ? fail(err, r, "bring up the link %s", name.text) : 0;
}

int pair_remove(const Pair *pair, int route_fd, Error *err) {
    LinkName name = subnet_link_name(pair->subnet);
    LinkEnd host = { route_fd, pair->index };
    LinkState state;

    /* Usually the supervisor has deleted the link, and by now its name or its index may be another's. */
    int r = link_end_read(&host, name.text, &state);
    if (r >= 0 && state.index != 0)
        r = link_end_delete(&host);
    if (r < 0)
        return fail(err, r, "remove the link %s", name.text);

    /* If this fails, the table still goes with the last copy of its socket. */
    if (pair->rules_fd >= 0)
        (void) firewall_unload_host(pair->rules_fd, &name, pair->index);
    return 0;
}
