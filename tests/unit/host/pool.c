#include "shared/host/pool.h"

#include "support.h"

#define ADDRESS(a, b, c, d) ((uint32_t) (a) << 24 | (b) << 16 | (c) << 8 | (d))
#define BASE ADDRESS(169, 254, 0, 0)

static const Prefix reserved[] = {
    { ADDRESS(169, 254, 169, 0), 24 },
    { ADDRESS(169, 254, 170, 0), 24 },
    { ADDRESS(169, 254, 255, 0), 24 },
};

static Pool pool_of(const char *text) {
    Pool pool;
    Error err;
    cr_assert_eq(pool_parse(text, &pool, &err), 0, "%s", err.message);
    return pool;
}

static bool covers(Prefix prefix, uint32_t address) {
    return (prefix.address ^ address) >> (32 - prefix.bits) == 0;
}

static bool touches_any(uint32_t subnet, const Prefix *prefixes, size_t count) {
    for (uint32_t address = subnet; address < subnet + 4; address++)
        for (size_t i = 0; i < count; i++)
            if (covers(prefixes[i], address))
                return true;
    return false;
}

/* Leases until the pool refuses. Exactly the eligible /30s must come, each once. */
static size_t exhaust(Pool *pool, const Prefix *routes, size_t route_count) {
    autofree bool *leased = xcalloc(LINK_LOCAL_SUBNETS, sizeof *leased);
    SubnetSet taken = { 0 };
    size_t count = 0, faults = 0;
    uint32_t subnet;

    for (size_t i = 0; i < route_count; i++)
        subnet_set_add_route(&taken, routes[i]);
    for (; count <= LINK_LOCAL_SUBNETS && pool_next(pool, &taken, &subnet) == 0; count++) {
        if (subnet % 4 != 0 || !covers(pool->range, subnet) || leased[(subnet - BASE) / 4])
            cr_assert_fail("%s is misaligned, outside or doubled", subnet_format(subnet).text);
        leased[(subnet - BASE) / 4] = true;
        subnet_set_add(&taken, (Prefix){ subnet, 30 });
    }

    for (uint32_t i = 0; i < LINK_LOCAL_SUBNETS; i++) {
        subnet = BASE + 4 * i;
        bool eligible = covers(pool->range, subnet) && !touches_any(subnet, reserved, ELEMENTS(reserved)) &&
                        !touches_any(subnet, routes, route_count);
        faults += leased[i] != eligible;
    }
    cr_assert_eq(faults, 0);
    return count;
}

Test(pool, the_default_gives_all_but_three_blocks) {
    Pool pool = pool_of(POOL_DEFAULT);
    cr_assert_eq(exhaust(&pool, NULL, 0), 8192 - 3 * 64);
}

static Prefix random_prefix(uint64_t *seed, unsigned min_bits, unsigned max_bits) {
    unsigned bits = min_bits + (unsigned) (test_random(seed) % (max_bits - min_bits + 1));
    uint32_t address = BASE | (uint16_t) test_random(seed);
    return (Prefix){ address >> (32 - bits) << (32 - bits), bits };
}

Test(pool, any_pool_with_any_routes_gives_each_eligible_subnet_once) {
    uint64_t seed = 30;
    size_t total = 0;

    for (int round = 0; round < 150; round++) {
        Pool pool = { random_prefix(&seed, 16, round % 2 ? 30 : 19), (uint32_t) test_random(&seed) };
        Prefix routes[6];
        for (size_t i = 0; i < ELEMENTS(routes); i++)
            routes[i] = random_prefix(&seed, 18, 32);
        total += exhaust(&pool, routes, test_random(&seed) % (ELEMENTS(routes) + 1));
    }
    cr_assert_gt(total, 100000);
}

Test(pool, the_subnet_just_released_is_used_last) {
    Pool pool = pool_of("169.254.200.0/28");
    uint32_t subnet;

    for (uint32_t i = 0; i < 5; i++) {
        cr_assert_eq(pool_next(&pool, &(SubnetSet){ 0 }, &subnet), 0);
        cr_assert_eq(subnet, ADDRESS(169, 254, 200, 0) + 4 * (i % 4));
    }
}

Test(pool, wide_and_foreign_routes_take_nothing) {
    const Prefix routes[] = {
        { 0, 0 }, { ADDRESS(128, 0, 0, 0), 1 }, { BASE, 16 }, { ADDRESS(10, 0, 200, 0), 24 }
    };
    SubnetSet taken = { 0 };

    for (size_t i = 0; i < ELEMENTS(routes); i++)
        subnet_set_add_route(&taken, routes[i]);
    cr_assert_arr_eq(&taken, &(SubnetSet){ 0 }, sizeof taken);
}

Test(pool, a_bad_setting_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        { "169.254.128.0", "an IPv4 range" },   { "169.254.128.0/", "an IPv4 range" },
        { "fe80::/64", "an IPv4 range" },       { "10.0.0.0/24", "within 169.254.0.0/16" },
        { "169.254.0.0/15", "within" },         { "169.254.0.0/31", "at least a /30" },
        { "169.254.0.0/4294967320", "within" }, { "169.254.128.4/24", "first address" },
        { "169.254.169.252/30", "reserved" },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        Pool pool;
        Error err;
        cr_assert_eq(pool_parse(cases[i][0], &pool, &err), -EINVAL, "%s", cases[i][0]);
        assert_contains(err.message, cases[i][1]);
    }
}

Test(pool, has_only_the_subnets_that_it_would_lease) {
    Pool pool = pool_of(POOL_DEFAULT);

    for (uint32_t address = BASE - 8; address < BASE + 0x10008; address++) {
        bool expected = address % 4 == 0 && covers(pool.range, address) &&
                        !touches_any(address, reserved, ELEMENTS(reserved));
        if (pool_has(&pool, address) != expected)
            cr_assert_fail("%#x", address);
    }
}
