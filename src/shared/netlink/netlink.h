/* Requests to the kernel over netlink. A socket stays with the network namespace that it was opened in. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/macro.h"

/* Room for any request that we build, and for any one answer. */
typedef union NetlinkBuffer {
    struct nlmsghdr align;
    char bytes[8192];
} NetlinkBuffer;

int netlink_open(int protocol);

/* Starts a request that asks to be acknowledged, with a copy of its fixed header. */
struct nlmsghdr *netlink_request(NetlinkBuffer *buffer, uint16_t type, uint16_t flags, const void *header,
                                 size_t header_size);

/* Sends requests, and returns the first error among their answers. Other answers go to on_answer, which may
 * be NULL. */
int netlink_exchange(int fd, const void *requests, size_t length, mnl_cb_t on_answer, void *context);

static inline int netlink_call(int fd, const struct nlmsghdr *request, mnl_cb_t on_answer, void *context) {
    return netlink_exchange(fd, request, request->nlmsg_len, on_answer, context);
}
