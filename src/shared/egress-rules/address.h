/* Parses IP addresses, and classifies them as public, private and so on. This module makes no system
 * calls. */
#pragma once

#include <netinet/in.h>

#include "base/macro.h"

/* An IPv4 address is held in its IPv4-mapped form, so that the two spellings are one value. */
typedef struct Address {
    uint8_t bytes[16];
} Address;

typedef struct AddressRange {
    Address first;
    unsigned prefix_bits; /* counted in the 128-bit form, so an IPv4 /8 has 104 */
} AddressRange;

typedef enum AddressClass {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,
    ADDRESS_LOOPBACK,
    ADDRESS_LINK_LOCAL,
    ADDRESS_METADATA, /* a cloud's instance services that lie outside the link-local ranges */
    ADDRESS_RESERVED, /* unspecified, multicast, broadcast, unassigned */
} AddressClass;

typedef struct AddressText {
    char text[INET6_ADDRSTRLEN];
} AddressText;

Address address_from_ipv4(struct in_addr ipv4);
bool address_is_ipv4(const Address *address);
/* Returns the last four bytes, which are meaningful only if address_is_ipv4(). */
struct in_addr address_to_ipv4(const Address *address);
bool address_equal(const Address *a, const Address *b);

/* Accepts IPv4 in dotted decimal, or IPv6 without brackets. */
int address_parse(const char *text, Address *ret);
AddressText address_format(const Address *address);

/* Accepts "10.0.0.0/8", "fd00::/8", or a single address. Returns -EDOM if bits are set after the prefix. */
int address_range_parse(const char *text, AddressRange *ret);
bool address_range_contains(const AddressRange *range, const Address *address);

/* The IPv4 address that a NAT64 or 6to4 gateway would deliver to, or else the address itself. */
Address address_behind_gateway(const Address *address);
AddressClass address_classify(const Address *address);
