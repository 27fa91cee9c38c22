#include "shared/link/firewall.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_ipv4.h>

#include "base/alloc.h"
#include "shared/netlink/netlink.h"

#define TABLE_NAME "humanwork-sandbox"
#define LOOPBACK_INDEX 1
#define CREATE_NEW (NLM_F_CREATE | NLM_F_EXCL)

/* The netlink messages of one nftables transaction, while they are being written. The rules are fixed, and
 * fill less than half of the buffer. */
typedef struct FirewallTransaction {
    NetlinkBuffer buffer;
    size_t length;
    const char *table, *chain;
    struct nftnl_rule *rule;
} FirewallTransaction;

static void *must(void *allocated) {
    if (!allocated)
        abort();
    return allocated;
}

static char *transaction_tail(FirewallTransaction *t) {
    if (t->length > sizeof t->buffer / 2)
        abort();
    return t->buffer.bytes + t->length;
}

static void transaction_advance(FirewallTransaction *t) {
    t->length += ((const struct nlmsghdr *) (void *) transaction_tail(t))->nlmsg_len;
}

static struct nlmsghdr *transaction_message(FirewallTransaction *t, uint16_t type, uint16_t flags) {
    return nftnl_nlmsg_build_hdr(transaction_tail(t), type, NFPROTO_INET, NLM_F_ACK | flags, 0);
}

/* Begins the transaction. type is NFT_MSG_NEWTABLE or NFT_MSG_DELTABLE. */
static void begin_table(FirewallTransaction *t, uint16_t type, const char *name, uint32_t flags) {
    struct nftnl_table *table = must(nftnl_table_alloc());

    nftnl_batch_begin(transaction_tail(t), 0);
    transaction_advance(t);

    t->table = name;
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, name);
    nftnl_table_set_u32(table, NFTNL_TABLE_FLAGS, flags);
    nftnl_table_nlmsg_build_payload(transaction_message(t, type, type == NFT_MSG_NEWTABLE ? CREATE_NEW : 0),
                                    table);
    transaction_advance(t);
    nftnl_table_free(table);
}

static int commit_table(FirewallTransaction *t, int fd) {
    nftnl_batch_end(transaction_tail(t), 0);
    transaction_advance(t);
    return netlink_exchange(fd, &t->buffer, t->length, NULL, NULL);
}

/* Our chains run before others at the same hook, so they see addresses that no NAT has changed. */
static void begin_chain(FirewallTransaction *t, const char *name, uint32_t hook, uint32_t policy) {
    struct nftnl_chain *chain = must(nftnl_chain_alloc());

    t->chain = name;
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, t->table);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, NF_IP_PRI_RAW_BEFORE_DEFRAG);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    nftnl_chain_nlmsg_build_payload(transaction_message(t, NFT_MSG_NEWCHAIN, CREATE_NEW), chain);
    transaction_advance(t);
    nftnl_chain_free(chain);
}

static struct nftnl_expr *add_expression(FirewallTransaction *t, const char *kind) {
    struct nftnl_expr *expression = must(nftnl_expr_alloc(kind));

    if (!t->rule)
        t->rule = must(nftnl_rule_alloc());
    nftnl_rule_add_expr(t->rule, expression);
    return expression;
}

static void end_rule(FirewallTransaction *t) {
    nftnl_rule_set_str(t->rule, NFTNL_RULE_TABLE, t->table);
    nftnl_rule_set_str(t->rule, NFTNL_RULE_CHAIN, t->chain);
    nftnl_rule_nlmsg_build_payload(transaction_message(t, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                   t->rule);
    transaction_advance(t);
    nftnl_rule_free(move_ptr(&t->rule));
}

static void compare(FirewallTransaction *t, const void *value, uint32_t size) {
    struct nftnl_expr *e = add_expression(t, "cmp");

    nftnl_expr_set_u32(e, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(e, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
    nftnl_expr_set(e, NFTNL_EXPR_CMP_DATA, value, size);
}

static void match_meta(FirewallTransaction *t, uint32_t key, const void *value, uint32_t size) {
    struct nftnl_expr *e = add_expression(t, "meta");

    nftnl_expr_set_u32(e, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(e, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(t, value, size);
}

static void match_header(FirewallTransaction *t, uint32_t base, uint32_t offset, const void *value,
                         uint32_t size) {
    struct nftnl_expr *e = add_expression(t, "payload");

    nftnl_expr_set_u32(e, NFTNL_EXPR_PAYLOAD_BASE, base);
    nftnl_expr_set_u32(e, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(e, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(e, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    compare(t, value, size);
}

/* key is NFT_META_IIF or NFT_META_OIF. */
static void match_link(FirewallTransaction *t, uint32_t key, int index) {
    match_meta(t, key, &index, sizeof index);
}

static void match_tcp(FirewallTransaction *t) {
    match_meta(t, NFT_META_L4PROTO, &(uint8_t){ IPPROTO_TCP }, 1);
}

static void match_addresses(FirewallTransaction *t, struct in_addr from, struct in_addr to) {
    match_meta(t, NFT_META_NFPROTO, &(uint8_t){ NFPROTO_IPV4 }, 1);
    match_header(t, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), &from, sizeof from);
    match_header(t, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), &to, sizeof to);
}

static void match_tcp_port(FirewallTransaction *t, uint32_t offset, uint16_t port) {
    match_tcp(t);
    match_header(t, NFT_PAYLOAD_TRANSPORT_HEADER, offset, &(uint16_t){ htons(port) }, sizeof port);
}

static void match_to_proxy(FirewallTransaction *t, const Endpoints *ends) {
    match_addresses(t, ends->sandbox, ends->host);
    match_tcp_port(t, offsetof(struct tcphdr, dest), ends->port);
}

static void match_from_proxy(FirewallTransaction *t, const Endpoints *ends) {
    match_addresses(t, ends->host, ends->sandbox);
    match_tcp_port(t, offsetof(struct tcphdr, source), ends->port);
}

static void then(FirewallTransaction *t, uint32_t ruling) {
    struct nftnl_expr *e = add_expression(t, "immediate");

    nftnl_expr_set_u32(e, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(e, NFTNL_EXPR_IMM_VERDICT, ruling);
    end_rule(t);
}

static void then_reset(FirewallTransaction *t) {
    struct nftnl_expr *e = add_expression(t, "reject");

    nftnl_expr_set_u32(e, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_TCP_RST);
    nftnl_expr_set_u8(e, NFTNL_EXPR_REJECT_CODE, 0);
    end_rule(t);
}

int firewall_load_sandbox(int fd, const Endpoints *ends, Error *err) {
    FirewallTransaction t = { 0 };

    begin_table(&t, NFT_MSG_NEWTABLE, TABLE_NAME, 0);

    begin_chain(&t, "output", NF_INET_LOCAL_OUT, NF_DROP);
    match_link(&t, NFT_META_OIF, LOOPBACK_INDEX);
    then(&t, NF_ACCEPT);
    match_to_proxy(&t, ends);
    then(&t, NF_ACCEPT);
    /* TCP is reset, because a dropped SYN would leave its sender waiting. Other packets can simply be
     * dropped: sending them fails at once, with EPERM. */
    match_tcp(&t);
    then_reset(&t);

    begin_chain(&t, "input", NF_INET_LOCAL_IN, NF_DROP);
    match_link(&t, NFT_META_IIF, LOOPBACK_INDEX);
    then(&t, NF_ACCEPT);
    match_from_proxy(&t, ends);
    then(&t, NF_ACCEPT);

    int r = commit_table(&t, fd);
    return r < 0 ? fail(err, r, "load the sandbox's nftables rules") : 0;
}

/* The previous holder of a lease may not have exited yet, so its table may still exist. The link's name is
 * the same as then but its index is new, so the index makes the table's name unique. */
static char *host_table_name(const LinkName *link_name, int link_index) {
    return xasprintf(TABLE_NAME "-%s-%d", link_name->text, link_index);
}

int firewall_load_host(int fd, int link_index, const Endpoints *ends, Error *err) {
    LinkName link_name = endpoints_link_name(ends);
    autofree char *name = host_table_name(&link_name, link_index);
    FirewallTransaction t = { 0 };

    begin_table(&t, NFT_MSG_NEWTABLE, name, NFT_TABLE_F_OWNER);

    begin_chain(&t, "prerouting", NF_INET_PRE_ROUTING, NF_ACCEPT);
    match_link(&t, NFT_META_IIF, link_index);
    match_to_proxy(&t, ends);
    then(&t, NF_ACCEPT);
    match_link(&t, NFT_META_IIF, link_index);
    then(&t, NF_DROP);

    int r = commit_table(&t, fd);
    return r < 0 ? fail(err, r, "load the host's nftables rules") : 0;
}

int firewall_unload_host(int fd, const LinkName *link_name, int link_index) {
    autofree char *name = host_table_name(link_name, link_index);
    FirewallTransaction t = { 0 };

    begin_table(&t, NFT_MSG_DELTABLE, name, 0);
    return commit_table(&t, fd);
}
