#include <stdio.h>

#include "shared/egress-rules/destination.h"
#include "support.h"

static AddressClass classify(const char *host) {
    Destination d;

    cr_assert_eq(destination_parse(host, strlen(host), &d, NULL), 0, "%s", host);
    cr_assert(d.is_address, "%s passed for a name", host);
    return address_classify(&d.address);
}

static void expect_class(AddressClass expected, const char *hosts) {
    autofree char *copy = xstrdup(hosts);

    for (char *rest = copy, *host; (host = strsep(&rest, " "));)
        cr_expect_eq(classify(host), expected, "%s", host);
}

Test(address, each_range_and_its_neighbours) {
    expect_class(ADDRESS_LOOPBACK, "127.0.0.0 127.255.255.255 [::1]");
    expect_class(ADDRESS_LINK_LOCAL,
                 "169.254.0.0 169.254.128.1 169.254.169.254 169.254.255.255 [fe80::1] [febf::1]");
    expect_class(ADDRESS_METADATA,
                 "100.100.100.200 168.63.129.16 [fd00:ec2::254] [fd20:ce::254] [fd00:c1::a9fe:a9fe]");
    expect_class(ADDRESS_PRIVATE,
                 "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 "
                 "100.64.0.0 100.127.255.255 198.18.0.0 198.19.255.255 [fc00::] [fdff::1] [fec0::1]");
    expect_class(ADDRESS_RESERVED,
                 "0.0.0.0 0.255.255.255 192.0.0.192 224.0.0.1 240.0.0.1 255.255.255.255 [::] "
                 "[ff02::1] [::127.0.0.1] [::ffff:0:127.0.0.1] [2001::1] [64:ff9b:1::1]");
    expect_class(ADDRESS_PUBLIC,
                 "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
                 "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 "
                 "223.255.255.255 192.0.2.10 [2001:db8::10] [3fff::1]");
}

Test(address, no_spelling_changes_the_class) {
    static const unsigned first_bytes[] = { 0, 10, 127, 169, 172, 192, 203, 224 },
                          second[] = { 16, 168, 254, 7 };
    uint64_t seed = 5;

    for (int i = 0; i < 2000; i++) {
        unsigned a = first_bytes[test_random(&seed) % ELEMENTS(first_bytes)];
        unsigned b = second[test_random(&seed) % ELEMENTS(second)];
        unsigned c = test_random(&seed) & 255, d = test_random(&seed) & 255,
                 all = a << 24 | b << 16 | c << 8 | d;
        autofree char *dotted = xasprintf("%u.%u.%u.%u", a, b, c, d);
        autofree char *others =
            xasprintf("%u 0X%X 0%o %u.%u 0x%x.0%o.%u %s. [::ffff:%s] [0:0:0:0:0:FFFF:%x:%x] [64:ff9b::%s] "
                      "[2002:%x:%x::1]",
                      all, all, all, a, all & 0xffffff, a, b, all & 0xffff, dotted, dotted, all >> 16,
                      all & 0xffff, dotted, all >> 16, all & 0xffff);

        expect_class(classify(dotted), others);
    }
}

Test(address, ranges) {
    AddressRange range;
    Address inside, outside;

    cr_assert_eq(address_range_parse("10.20.0.0/15", &range), 0);
    cr_assert(address_parse("::ffff:10.21.255.255", &inside) == 0 &&
              address_parse("10.22.0.0", &outside) == 0);
    cr_expect(address_range_contains(&range, &inside));
    cr_expect_not(address_range_contains(&range, &outside));

    cr_expect_eq(address_range_parse("10.20.0.1/16", &range), -EDOM);
    cr_expect_eq(address_range_parse("10.0.0.0/33", &range), -EINVAL);
    cr_expect_eq(address_range_parse("fd00::/129", &range), -EINVAL);
    cr_expect_eq(address_range_parse("10.0.0.0/", &range), -EINVAL);
}
