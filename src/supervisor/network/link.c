#include "supervisor/network/link.h"

#include <arpa/inet.h>
#include <poll.h>

#include <linux/if.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/fs.h"
#include "shared/netlink/route.h"

#define SANDBOX_LINK_NAME "eth0"
/* Many hosts have a catch-all route for 169.254.0.0/16. Only a narrower route shows that the host really uses
 * an address in that range. */
#define LINK_LOCAL_PREFIX_BITS 16
/* This is generous because every change to a link waits for a kernel lock that all links share. */
#define CHANGE_TIMEOUT_USEC (10 * USEC_PER_SEC)

typedef struct LinkState {
    int index; /* 0: there is no such link */
    bool is_up;
} LinkState;

static struct nlmsghdr *link_request(NetlinkBuffer *buffer, uint16_t type, uint16_t flags, int index) {
    return netlink_request(buffer, type, flags, &(struct ifinfomsg){ .ifi_index = index },
                           sizeof(struct ifinfomsg));
}

static int on_link_attribute(const struct nlattr *attribute, void *context) {
    if (mnl_attr_get_type(attribute) == IFLA_OPERSTATE)
        ((LinkState *) context)->is_up = mnl_attr_get_u8(attribute) == IF_OPER_UP;
    return MNL_CB_OK;
}

static int on_link(const struct nlmsghdr *answer, void *context) {
    const struct ifinfomsg *info = mnl_nlmsg_get_payload(answer);

    ((LinkState *) context)->index = info->ifi_index;
    return mnl_attr_parse(answer, sizeof *info, on_link_attribute, context);
}

/* Looks the link up by its index if that is known, and otherwise by name. */
static int read_state(const LinkEnd *end, const char *name, LinkState *ret) {
    NetlinkBuffer buffer;
    struct nlmsghdr *request = link_request(&buffer, RTM_GETLINK, 0, end->index);

    if (end->index == 0)
        mnl_attr_put_strz(request, IFLA_IFNAME, name);
    *ret = (LinkState){ 0 };
    int r = netlink_call(end->route_fd, request, on_link, ret);
    return r == -ENODEV ? 0 : r;
}

static int find_index(LinkEnd *end, const char *name) {
    LinkState state;

    int r = read_state(end, name, &state);
    end->index = state.index;
    return r >= 0 && state.index == 0 ? -ENODEV : r;
}

/* Waits until the host's end of the link reaches a state. Notifications only wake us, and we then ask the
 * kernel for the state, so it does not matter if some of them are lost. */
static int await_host_end(const Link *link, bool (*is_reached)(const LinkState *state)) {
    uint64_t deadline = now_usec() + CHANGE_TIMEOUT_USEC;
    struct sockaddr_nl changes = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };

    autoclose int monitor = netlink_open(NETLINK_ROUTE);
    if (monitor < 0)
        return monitor;
    if (bind(monitor, (const struct sockaddr *) &changes, sizeof changes) < 0)
        return -errno;

    for (;;) {
        LinkState state;
        int r = read_state(&link->host, link->name.text, &state);
        if (r < 0 || is_reached(&state))
            return r;
        r = now_usec() < deadline ? fd_wait(monitor, POLLIN, deadline) : -ETIMEDOUT;
        if (r < 0)
            return r;
        while (recv(monitor, NULL, 0, MSG_TRUNC) >= 0 || errno == ENOBUFS)
            continue;
    }
}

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

static int add_pair(const Link *link, const Endpoints *ends, int namespace_fd) {
    NetlinkBuffer buffer;
    struct nlmsghdr *request = link_request(&buffer, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0);

    put_end(request, link->name.text, ends->host);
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
    return netlink_call(link->host.route_fd, request, NULL, NULL);
}

int link_create(Link *link, const Endpoints *ends, int namespace_fd, Error *err) {
    link->name = subnet_link_name(ntohl(ends->subnet.s_addr));
    link->host.route_fd = netlink_open(NETLINK_ROUTE);
    if (link->host.route_fd < 0)
        return fail(err, link->host.route_fd, "open a routing socket");

    int r = check_unused(link->host.route_fd, ends->host, err);
    if (r >= 0)
        r = check_unused(link->host.route_fd, ends->sandbox, err);
    if (r < 0)
        return r;

    r = add_pair(link, ends, namespace_fd);
    if (r >= 0)
        r = find_index(&link->sandbox, SANDBOX_LINK_NAME);
    if (r >= 0)
        r = find_index(&link->host, link->name.text);
    return r < 0 ? fail(err, r, "make the veth link %s", link->name.text) : 0;
}

static int turn_off_ipv6_addresses(const LinkEnd *end) {
    NetlinkBuffer buffer;
    struct nlmsghdr *request = link_request(&buffer, RTM_SETLINK, 0, end->index);

    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);
    mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request, ipv6);
    mnl_attr_nest_end(request, families);
    int r = netlink_call(end->route_fd, request, NULL, NULL);
    return r == -EAFNOSUPPORT ? 0 : r;
}

static int add_address(const LinkEnd *end, struct in_addr address) {
    struct ifaddrmsg header = {
        .ifa_family = AF_INET,
        .ifa_prefixlen = SUBNET_PREFIX_BITS,
        .ifa_scope = RT_SCOPE_LINK, /* so that the host never picks it as the source for another link */
        .ifa_index = (uint32_t) end->index,
    };
    NetlinkBuffer buffer;
    struct nlmsghdr *request =
        netlink_request(&buffer, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, &header, sizeof header);

    mnl_attr_put(request, IFA_LOCAL, sizeof address, &address);
    mnl_attr_put(request, IFA_ADDRESS, sizeof address, &address);
    return netlink_call(end->route_fd, request, NULL, NULL);
}

static int set_up_without_forwarding(const LinkEnd *end) {
    struct ifinfomsg header = { .ifi_index = end->index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
    NetlinkBuffer buffer;
    struct nlmsghdr *request = netlink_request(&buffer, RTM_SETLINK, 0, &header, sizeof header);

    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv4 = mnl_attr_nest_start(request, AF_INET);
    struct nlattr *settings = mnl_attr_nest_start(request, IFLA_INET_CONF);
    mnl_attr_put_u32(request, IPV4_DEVCONF_FORWARDING, 0);
    mnl_attr_put_u32(request, IPV4_DEVCONF_PROXY_ARP, 0);
    mnl_attr_nest_end(request, settings);
    mnl_attr_nest_end(request, ipv4);
    mnl_attr_nest_end(request, families);
    return netlink_call(end->route_fd, request, NULL, NULL);
}

static int configure(const LinkEnd *end, struct in_addr address) {
    int r = turn_off_ipv6_addresses(end);
    if (r >= 0)
        r = add_address(end, address);
    return r < 0 ? r : set_up_without_forwarding(end);
}

static bool is_up(const LinkState *state) {
    return state->is_up;
}

int link_bring_up(const Link *link, const Endpoints *ends, Error *err) {
    /* Disabling IPv6 keeps even its multicast route off the link. A failure, as where /proc/sys is read-only,
     * is safe: the link still gets no IPv6 address, and both firewalls drop the protocol. */
    autofree char *disable_ipv6 = xasprintf("/proc/sys/net/ipv6/conf/%s/disable_ipv6", link->name.text);
    (void) file_write_value_at(AT_FDCWD, disable_ipv6, "1");

    int r = configure(&link->host, ends->host);
    if (r >= 0)
        r = configure(&link->sandbox, ends->sandbox);
    /* The end that came up first drops packets until a kernel worker has seen its carrier. A lost ARP reply
     * would cost the first connection a second. */
    if (r >= 0)
        r = await_host_end(link, is_up);
    return r < 0 ? fail(err, r, "bring up the link %s", link->name.text) : 0;
}

/* Deletes the sandbox's end, which deletes the host's end too. The answer is ignored, because link_remove()
 * checks on the host's side that the link is gone. */
static void *delete_pair(void *context) {
    const LinkEnd *end = context;
    NetlinkBuffer buffer;

    (void) netlink_call(end->route_fd, link_request(&buffer, RTM_DELLINK, 0, end->index), NULL, NULL);
    return NULL;
}

static bool is_gone(const LinkState *state) {
    return state->index == 0;
}

int link_remove(Link *link, Error *err) {
    if (link->sandbox.index == 0)
        return 0;

    /* The link disappears within a millisecond, but the call then blocks for about 25 ms more, until the
     * kernel can free its memory. A thread makes the call, so that we need not wait for that. */
    if (!link->has_remover)
        link->has_remover = pthread_create(&link->remover, NULL, delete_pair, &link->sandbox) == 0;
    if (!link->has_remover)
        delete_pair(&link->sandbox);

    int r = await_host_end(link, is_gone);
    return r < 0 ? fail(err, r, "remove the link %s", link->name.text) : 0;
}

void link_done(Link *link) {
    if (link->has_remover)
        pthread_join(link->remover, NULL);
    close_fd(&link->host.route_fd);
    close_fd(&link->sandbox.route_fd);
    *link = LINK_NONE;
}
