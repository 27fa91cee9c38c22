#include "supervisor/network/firewall.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_ipv4.h>

#include "base/alloc.h"
#include "shared/netlink/netlink.h"
#include "supervisor/network/libnftnl.h"

#define TABLE_NAME "humanwork-sandbox"
#define LOOPBACK_INDEX 1

/* A transaction that is being written. The rules are fixed, and fill less than half of the buffer. */
typedef struct Batch {
    NetlinkBuffer buffer;
    size_t length;
    const char *table, *chain;
    struct nftnl_rule *rule;
} Batch;

static void *must(void *allocated) {
    if (!allocated)
        abort();
    return allocated;
}

static char *batch_end(Batch *b) {
    if (b->length > sizeof b->buffer / 2)
        abort();
    return b->buffer.bytes + b->length;
}

static void batch_advance(Batch *b) {
    b->length += ((const struct nlmsghdr *) (void *) batch_end(b))->nlmsg_len;
}

static struct nlmsghdr *batch_message(Batch *b, uint16_t type, uint16_t flags) {
    return libnftnl.nlmsg_build_hdr(batch_end(b), type, NFPROTO_INET, NLM_F_CREATE | NLM_F_ACK | flags, 0);
}

static void begin_table(Batch *b, const char *name, uint32_t flags) {
    struct nftnl_table *table = must(libnftnl.table_alloc());

    libnftnl.batch_begin(batch_end(b), 0);
    batch_advance(b);

    b->table = name;
    libnftnl.table_set_str(table, NFTNL_TABLE_NAME, name);
    libnftnl.table_set_u32(table, NFTNL_TABLE_FLAGS, flags);
    libnftnl.table_nlmsg_build_payload(batch_message(b, NFT_MSG_NEWTABLE, NLM_F_EXCL), table);
    batch_advance(b);
    libnftnl.table_free(table);
}

static int commit_table(Batch *b, int fd) {
    libnftnl.batch_end(batch_end(b), 0);
    batch_advance(b);
    return netlink_exchange(fd, &b->buffer, b->length, NULL, NULL);
}

/* Chains come first at their hook, so that they see addresses that no NAT has changed. */
static void begin_chain(Batch *b, const char *name, uint32_t hook, uint32_t policy) {
    struct nftnl_chain *chain = must(libnftnl.chain_alloc());

    b->chain = name;
    libnftnl.chain_set_str(chain, NFTNL_CHAIN_TABLE, b->table);
    libnftnl.chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    libnftnl.chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
    libnftnl.chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    libnftnl.chain_set_s32(chain, NFTNL_CHAIN_PRIO, NF_IP_PRI_RAW_BEFORE_DEFRAG);
    libnftnl.chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    libnftnl.chain_nlmsg_build_payload(batch_message(b, NFT_MSG_NEWCHAIN, NLM_F_EXCL), chain);
    batch_advance(b);
    libnftnl.chain_free(chain);
}

static struct nftnl_expr *add_expression(Batch *b, const char *kind) {
    struct nftnl_expr *expression = must(libnftnl.expr_alloc(kind));

    if (!b->rule)
        b->rule = must(libnftnl.rule_alloc());
    libnftnl.rule_add_expr(b->rule, expression);
    return expression;
}

static void end_rule(Batch *b) {
    libnftnl.rule_set_str(b->rule, NFTNL_RULE_TABLE, b->table);
    libnftnl.rule_set_str(b->rule, NFTNL_RULE_CHAIN, b->chain);
    libnftnl.rule_nlmsg_build_payload(batch_message(b, NFT_MSG_NEWRULE, NLM_F_APPEND), b->rule);
    batch_advance(b);
    libnftnl.rule_free(move_ptr(&b->rule));
}

static void compare(Batch *b, const void *value, uint32_t size) {
    struct nftnl_expr *e = add_expression(b, "cmp");

    libnftnl.expr_set_u32(e, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    libnftnl.expr_set(e, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(Batch *b, uint32_t key, const void *value, uint32_t size) {
    struct nftnl_expr *e = add_expression(b, "meta");

    libnftnl.expr_set_u32(e, NFTNL_EXPR_META_KEY, key);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(b, value, size);
}

static void match_header(Batch *b, uint32_t base, uint32_t offset, const void *value, uint32_t size) {
    struct nftnl_expr *e = add_expression(b, "payload");

    libnftnl.expr_set_u32(e, NFTNL_EXPR_PAYLOAD_BASE, base);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_PAYLOAD_LEN, size);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    compare(b, value, size);
}

/* key is NFT_META_IIF or NFT_META_OIF. */
static void match_link(Batch *b, uint32_t key, int index) {
    match_meta(b, key, &index, sizeof index);
}

static void match_tcp(Batch *b) {
    match_meta(b, NFT_META_L4PROTO, &(uint8_t){ IPPROTO_TCP }, 1);
}

static void match_addresses(Batch *b, struct in_addr from, struct in_addr to) {
    match_meta(b, NFT_META_NFPROTO, &(uint8_t){ NFPROTO_IPV4 }, 1);
    match_header(b, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), &from, sizeof from);
    match_header(b, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), &to, sizeof to);
}

static void match_tcp_port(Batch *b, uint32_t offset, uint16_t port) {
    match_tcp(b);
    match_header(b, NFT_PAYLOAD_TRANSPORT_HEADER, offset, &(uint16_t){ htons(port) }, sizeof port);
}

static void match_to_proxy(Batch *b, const Endpoints *ends) {
    match_addresses(b, ends->sandbox, ends->host);
    match_tcp_port(b, offsetof(struct tcphdr, dest), ends->port);
}

static void match_from_proxy(Batch *b, const Endpoints *ends) {
    match_addresses(b, ends->host, ends->sandbox);
    match_tcp_port(b, offsetof(struct tcphdr, source), ends->port);
}

static void then(Batch *b, uint32_t ruling) {
    struct nftnl_expr *e = add_expression(b, "immediate");

    libnftnl.expr_set_u32(e, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    libnftnl.expr_set_u32(e, NFTNL_EXPR_IMM_VERDICT, ruling);
    end_rule(b);
}

static void then_reset(Batch *b) {
    struct nftnl_expr *e = add_expression(b, "reject");

    libnftnl.expr_set_u32(e, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_TCP_RST);
    libnftnl.expr_set_u8(e, NFTNL_EXPR_REJECT_CODE, 0);
    end_rule(b);
}

int firewall_load_sandbox(int fd, const Endpoints *ends, Error *err) {
    Batch b = { 0 };

    if (libnftnl_load(err) < 0)
        return -ELIBACC;
    begin_table(&b, TABLE_NAME, 0);

    begin_chain(&b, "output", NF_INET_LOCAL_OUT, NF_DROP);
    match_link(&b, NFT_META_OIF, LOOPBACK_INDEX);
    then(&b, NF_ACCEPT);
    match_to_proxy(&b, ends);
    then(&b, NF_ACCEPT);
    /* A dropped datagram fails at once, with EPERM. A dropped SYN would leave its sender waiting. */
    match_tcp(&b);
    then_reset(&b);

    begin_chain(&b, "input", NF_INET_LOCAL_IN, NF_DROP);
    match_link(&b, NFT_META_IIF, LOOPBACK_INDEX);
    then(&b, NF_ACCEPT);
    match_from_proxy(&b, ends);
    then(&b, NF_ACCEPT);

    int r = commit_table(&b, fd);
    return r < 0 ? fail(err, r, "load the sandbox's nftables rules") : 0;
}

int firewall_load_host(int fd, const Link *link, const Endpoints *ends, Error *err) {
    /* The lease's last holder may not have exited yet. Unlike a name, an index is not used again. */
    autofree char *name = xasprintf(TABLE_NAME "-%s-%d", link->name.text, link->host.index);
    Batch b = { 0 };

    if (libnftnl_load(err) < 0)
        return -ELIBACC;
    begin_table(&b, name, NFT_TABLE_F_OWNER);

    begin_chain(&b, "prerouting", NF_INET_PRE_ROUTING, NF_ACCEPT);
    match_link(&b, NFT_META_IIF, link->host.index);
    match_to_proxy(&b, ends);
    then(&b, NF_ACCEPT);
    match_link(&b, NFT_META_IIF, link->host.index);
    then(&b, NF_DROP);

    int r = commit_table(&b, fd);
    return r < 0 ? fail(err, r, "load the host's nftables rules") : 0;
}
