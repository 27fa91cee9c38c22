/* The proxy for the deny battery's control. It allows every destination, the host's own addresses included.
 * Never installed; run it only in a disposable machine. */
#include "shared/egress-rules/rules.h"
#include "shared/netlink/route.h"
#include "wrap.h"

WRAP(egress_allows);
WRAP(address_classify);
WRAP(route_find);

bool wrap_egress_allows(UNUSED const EgressPolicy *policy, UNUSED const Destination *destination) {
    return true;
}

AddressClass wrap_address_classify(UNUSED const Address *address) {
    return ADDRESS_PUBLIC;
}

int wrap_route_find(int fd, int family, const void *address, KernelRoute *ret) {
    int r = real_route_find(fd, family, address, ret);
    ret->is_local = false;
    return r;
}
