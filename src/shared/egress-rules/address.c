#include "shared/egress-rules/address.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/text.h"

#define IPV4_OFFSET 12
#define IPV4_PREFIX_BITS (IPV4_OFFSET * 8)
#define V4(a, b, c, d, bits) \
    { { { [10] = 0xff, 0xff, a, b, c, d } }, IPV4_PREFIX_BITS + (bits) }
#define V6(bits, ...) \
    { { { __VA_ARGS__ } }, bits }

static const AddressRange ipv4_range = V4(0, 0, 0, 0, 0);

/* The first range that holds an address decides its class. An address in no range is reserved. */
static const struct {
    AddressRange range;
    AddressClass kind;
} classes[] = {
    { V4(100, 100, 100, 200, 32), ADDRESS_METADATA },     /* Alibaba Cloud */
    { V4(168, 63, 129, 16, 32), ADDRESS_METADATA },       /* Azure */
    { V6(32, 0xfd, 0x00, 0x0e, 0xc2), ADDRESS_METADATA }, /* AWS */
    { V6(32, 0xfd, 0x20, 0x00, 0xce), ADDRESS_METADATA }, /* Google Cloud */
    { V6(32, 0xfd, 0x00, 0x00, 0xc1), ADDRESS_METADATA }, /* Oracle Cloud */

    { V4(0, 0, 0, 0, 8), ADDRESS_RESERVED },
    { V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE },
    { V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE },
    { V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK },
    { V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL },
    { V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE },
    { V4(192, 0, 0, 0, 24), ADDRESS_RESERVED },
    { V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE },
    { V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE },
    { V4(224, 0, 0, 0, 3), ADDRESS_RESERVED },
    { V4(0, 0, 0, 0, 0), ADDRESS_PUBLIC },

    { V6(128, [15] = 1), ADDRESS_LOOPBACK },
    { V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL },
    { V6(10, 0xfe, 0xc0), ADDRESS_PRIVATE },
    { V6(7, 0xfc), ADDRESS_PRIVATE },
    { V6(32, 0x20, 0x01), ADDRESS_RESERVED }, /* Teredo, which can tunnel to any IPv4 address */
    { V6(3, 0x20), ADDRESS_PUBLIC },
};

Address address_from_ipv4(struct in_addr ipv4) {
    Address address = ipv4_range.first;
    memcpy(address.bytes + IPV4_OFFSET, &ipv4, sizeof ipv4);
    return address;
}

bool address_is_ipv4(const Address *address) {
    return address_range_contains(&ipv4_range, address);
}

static struct in_addr ipv4_at(const Address *address, size_t offset) {
    struct in_addr ipv4;
    memcpy(&ipv4, address->bytes + offset, sizeof ipv4);
    return ipv4;
}

struct in_addr address_to_ipv4(const Address *address) {
    return ipv4_at(address, IPV4_OFFSET);
}

bool address_equal(const Address *a, const Address *b) {
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

int address_parse(const char *text, Address *ret) {
    struct in_addr ipv4;
    Address address;

    if (inet_pton(AF_INET, text, &ipv4) == 1)
        address = address_from_ipv4(ipv4);
    else if (inet_pton(AF_INET6, text, address.bytes) != 1)
        return -EINVAL;
    *ret = address;
    return 0;
}

AddressText address_format(const Address *address) {
    AddressText out = { "" };

    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof out.text);
    return out;
}

static Address keep_prefix(Address address, unsigned bits) {
    for (unsigned i = bits / 8; i < sizeof address.bytes; i++) {
        unsigned mask = i == bits / 8 ? 0xff00U >> bits % 8 : 0;
        address.bytes[i] = (uint8_t) (address.bytes[i] & mask);
    }
    return address;
}

int address_range_parse(const char *text, AddressRange *ret) {
    const char *slash = strchrnul(text, '/');
    autofree char *first = xmemdup0(text, (size_t) (slash - text));
    unsigned implied_bits = strchr(first, ':') ? 0 : IPV4_PREFIX_BITS;
    uint64_t bits = 128 - implied_bits;
    AddressRange range;

    if (address_parse(first, &range.first) < 0 || (*slash && parse_u64(slash + 1, &bits) < 0) ||
        bits > 128 - implied_bits)
        return -EINVAL;
    range.prefix_bits = implied_bits + (unsigned) bits;
    if (!address_range_contains(&range, &range.first))
        return -EDOM;
    *ret = range;
    return 0;
}

bool address_range_contains(const AddressRange *range, const Address *address) {
    Address prefix = keep_prefix(*address, range->prefix_bits);
    return address_equal(&prefix, &range->first);
}

Address address_behind_gateway(const Address *address) {
    static const AddressRange nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b), six_to_four = V6(16, 0x20, 0x02);

    if (address_range_contains(&nat64, address))
        return address_from_ipv4(ipv4_at(address, IPV4_OFFSET));
    if (address_range_contains(&six_to_four, address))
        return address_from_ipv4(ipv4_at(address, 2));
    return *address;
}

AddressClass address_classify(const Address *address) {
    Address target = address_behind_gateway(address);

    for (size_t i = 0; i < ELEMENTS(classes); i++)
        if (address_range_contains(&classes[i].range, &target))
            return classes[i].kind;
    return ADDRESS_RESERVED;
}
