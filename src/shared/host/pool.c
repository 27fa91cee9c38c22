#include "shared/host/pool.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "shared/host/subnet.h"

#define LINK_LOCAL UINT32_C(0xa9fe0000)
#define LINK_LOCAL_BITS 16

static uint32_t mask_of(unsigned bits) {
    return bits == 0 ? 0 : UINT32_MAX << (32 - bits);
}

static bool is_link_local(Prefix prefix) {
    return prefix.bits >= LINK_LOCAL_BITS && prefix.bits <= 32 &&
           (prefix.address & mask_of(LINK_LOCAL_BITS)) == LINK_LOCAL;
}

static uint32_t index_of(uint32_t address) {
    return (address - LINK_LOCAL) / 4;
}

/* Clouds serve instance metadata and DNS in 169.254.169.0/24, and container credentials in 169.254.170.0/24.
 * RFC 3927 reserves 169.254.255.0/24. */
static bool is_reserved(uint32_t subnet) {
    uint32_t third = subnet >> 8 & 0xff;
    return third == 169 || third == 170 || third == 255;
}

void subnet_set_add(SubnetSet *set, Prefix prefix) {
    if (!is_link_local(prefix))
        return;
    uint32_t mask = mask_of(prefix.bits);
    for (uint32_t i = index_of(prefix.address & mask); i <= index_of(prefix.address | ~mask); i++)
        set->words[i / 64] |= UINT64_C(1) << (i % 64);
}

void subnet_set_add_route(SubnetSet *set, Prefix route) {
    if (route.bits > LINK_LOCAL_BITS)
        subnet_set_add(set, route);
}

static bool subnet_set_has(const SubnetSet *set, uint32_t subnet) {
    return set->words[index_of(subnet) / 64] >> (index_of(subnet) % 64) & 1;
}

bool pool_has(const Pool *pool, uint32_t subnet) {
    return subnet % 4 == 0 && (subnet & mask_of(pool->range.bits)) == pool->range.address &&
           !is_reserved(subnet);
}

int pool_next(Pool *pool, const SubnetSet *taken, uint32_t *ret_subnet) {
    uint32_t count = UINT32_C(1) << (SUBNET_PREFIX_BITS - pool->range.bits);

    for (uint32_t tried = 0; tried < count; tried++) {
        uint32_t subnet = pool->range.address + 4 * (pool->cursor++ % count);
        if (pool_has(pool, subnet) && !subnet_set_has(taken, subnet)) {
            *ret_subnet = subnet;
            return 0;
        }
    }
    return -EBUSY;
}

int pool_parse(const char *text, Pool *ret, Error *err) {
    const char *slash = strchrnul(text, '/');
    autofree char *address_text = xmemdup0(text, (size_t) (slash - text));
    struct in_addr address;
    uint64_t bits;

    if (!*slash || inet_pton(AF_INET, address_text, &address) != 1 || parse_u64(slash + 1, &bits) < 0)
        return refuse(err, -EINVAL, POOL_VARIABLE " must be an IPv4 range, such as " POOL_DEFAULT);

    Pool pool = { .range = { ntohl(address.s_addr), (unsigned) bits } };
    if (bits > SUBNET_PREFIX_BITS || !is_link_local(pool.range))
        return refuse(err, -EINVAL, POOL_VARIABLE " must lie within 169.254.0.0/16 and hold at least a /30");
    if (pool.range.address & ~mask_of(pool.range.bits))
        return refuse(err, -EINVAL, POOL_VARIABLE " must begin with the first address of its range");

    Pool trial = pool;
    uint32_t first;
    if (pool_next(&trial, &(SubnetSet){ 0 }, &first) < 0)
        return refuse(err, -EINVAL,
                      POOL_VARIABLE " holds only addresses that are reserved for cloud services");
    *ret = pool;
    return 0;
}

SubnetText subnet_format(uint32_t subnet) {
    SubnetText out;
    snprintf(out.text, sizeof out.text, "%u.%u.%u.%u/30", subnet >> 24, subnet >> 16 & 0xff,
             subnet >> 8 & 0xff, subnet & 0xff);
    return out;
}
