#include "shared/netlink/netlink.h"

int netlink_open(int protocol) {
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    return fd < 0 ? -errno : fd;
}

struct nlmsghdr *netlink_request(NetlinkBuffer *buffer, uint16_t type, uint16_t flags, const void *header,
                                 size_t header_size) {
    *buffer = (NetlinkBuffer){ .bytes = { 0 } }; /* libmnl does not zero the padding. */

    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, header_size), header, header_size);
    return request;
}

int netlink_exchange(int fd, const void *requests, size_t length, mnl_cb_t on_answer, void *context) {
    if (TEMP_FAILURE_RETRY(send(fd, requests, length, 0)) < 0)
        return -errno;

    /* The kernel does the work within send(), so every answer is queued by now. We read them all, even after
     * an error, so that none is mistaken for an answer to the next request. */
    int r = 0;
    for (bool answered = false;; answered = true) {
        NetlinkBuffer answer;
        ssize_t n = recv(fd, &answer, sizeof answer, MSG_DONTWAIT | MSG_TRUNC);
        if (n < 0)
            return errno == EAGAIN && answered ? r : -errno;
        if (r >= 0 && (size_t) n > sizeof answer)
            r = -EMSGSIZE;
        if (r >= 0 && mnl_cb_run(&answer, (size_t) n, 0, 0, on_answer, context) == MNL_CB_ERROR)
            r = -errno;
    }
}
