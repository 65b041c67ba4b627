/* filter.c: the nftables rules on both sides of a gateway.
 *
 * The rules are built with libnftnl, because running nft would add a process to every launch. A rule is a
 * series of match_*() calls, each of which loads a value and compares it, and ends with decide() or reject().
 * A whole table goes to the kernel as one transaction, so it is never in force in part. */
#include "hostd/network/netlink.h"

#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "lib/agent/protocol.h"
#include "lib/base/paths.h"
#include "lib/egress/gateway.h"
#include "lib/host/jail.h"

#define TABLE "space_egress"
#define CHAIN "guard"
#define PRIORITY (-150)

/* One transaction, and the rule that is being built for it. */
typedef struct Batch {
        _Alignas(struct nlmsghdr) char bytes[NETLINK_SIZE_MAX];
        size_t size;
        struct nlmsghdr *last;
        struct nftnl_rule *rule;
} Batch;

/* Aborts when memory is short, because a rule that lacked a part would match too much. */
static void *required(void *allocated) {
        if (!allocated)
                abort();
        return allocated;
}

static struct nlmsghdr *begin_message(Batch *batch, uint16_t type, uint16_t flags) {
        return batch->last = nftnl_nlmsg_build_hdr(batch->bytes + batch->size, type, NFPROTO_INET, flags, 0);
}

static void end_message(Batch *batch) {
        batch->size += batch->last->nlmsg_len;
}

static void put_table(Batch *batch, uint16_t type, uint16_t flags) {
        struct nftnl_table *table = required(nftnl_table_alloc());

        nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
        nftnl_table_nlmsg_build_payload(begin_message(batch, type, flags), table);
        nftnl_table_free(table);
        end_message(batch);
}

static void begin_table(Batch *batch, uint32_t hook, uint32_t policy) {
        struct nftnl_chain *chain = required(nftnl_chain_alloc());

        batch->last = nftnl_batch_begin(batch->bytes, 0);
        end_message(batch);
        put_table(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE | NLM_F_EXCL);

        nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
        nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, CHAIN);
        nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
        nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, PRIORITY);
        nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
        nftnl_chain_nlmsg_build_payload(begin_message(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
        nftnl_chain_free(chain);
        end_message(batch);
}

static int commit(struct mnl_socket *netfilter, Batch *batch) {
        batch->last->nlmsg_flags |= NLM_F_ACK;
        batch->last = nftnl_batch_end(batch->bytes + batch->size, 0);
        end_message(batch);
        return netlink_perform(netfilter, batch->bytes, batch->size);
}

/* It is cheaper to ask than to try, since a transaction that fails waits for an RCU grace period. */
static bool has_table(struct mnl_socket *netfilter) {
        Batch batch = {};

        put_table(&batch, NFT_MSG_GETTABLE, 0);
        return netlink_perform(netfilter, batch.bytes, batch.size) >= 0;
}

static struct nftnl_expr *add(Batch *batch, const char *name) {
        struct nftnl_expr *expression = required(nftnl_expr_alloc(name));

        if (!batch->rule)
                batch->rule = required(nftnl_rule_alloc());
        nftnl_rule_add_expr(batch->rule, expression);
        return expression;
}

static void end_rule(Batch *batch) {
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, TABLE);
        nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, CHAIN);
        nftnl_rule_nlmsg_build_payload(begin_message(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                       batch->rule);
        nftnl_rule_free(TAKE_PTR(batch->rule));
        end_message(batch);
}

static void compare(Batch *batch, enum nft_cmp_ops operation, const void *value, size_t size) {
        struct nftnl_expr *expression = add(batch, "cmp");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_OP, operation);
        nftnl_expr_set(expression, NFTNL_EXPR_CMP_DATA, value, (uint32_t) size);
}

static void load_meta(Batch *batch, enum nft_meta_keys key) {
        struct nftnl_expr *expression = add(batch, "meta");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_META_KEY, key);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void match_meta(Batch *batch, enum nft_meta_keys key, enum nft_cmp_ops operation, uint8_t value) {
        load_meta(batch, key);
        compare(batch, operation, &value, sizeof(value));
}

static void match_bytes(Batch *batch, enum nft_payload_bases header, size_t offset,
                        enum nft_cmp_ops operation, const void *value, size_t size) {
        struct nftnl_expr *expression = add(batch, "payload");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_BASE, header);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_OFFSET, (uint32_t) offset);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_LEN, (uint32_t) size);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
        compare(batch, operation, value, size);
}

/* Compares the first `size` bytes of an address, which makes it a match on a prefix. */
static void match_address(Batch *batch, size_t offset, enum nft_cmp_ops operation, const char *address,
                          size_t size) {
        match_bytes(batch, NFT_PAYLOAD_NETWORK_HEADER, offset, operation, &(in_addr_t) { inet_addr(address) },
                    size);
}

/* The ports are at the same offsets in TCP and UDP. */
static void match_port(Batch *batch, uint8_t protocol, size_t offset, uint16_t port) {
        match_meta(batch, NFT_META_L4PROTO, NFT_CMP_EQ, protocol);
        match_bytes(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offset, NFT_CMP_EQ, &(uint16_t) { htons(port) },
                    sizeof(port));
}

/* Matches TCP segments whose highest flag is ACK. No connection begins with one. */
static void match_open_connection(Batch *batch) {
        match_meta(batch, NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_TCP);
        match_bytes(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), NFT_CMP_GTE,
                    &(uint8_t) { TH_ACK }, 1);
        compare(batch, NFT_CMP_LT, &(uint8_t) { TH_URG }, 1);
}

static void match_users(Batch *batch, uid_t first, uid_t last) {
        load_meta(batch, NFT_META_SKUID);

        /* nftables compares bytes, so a range of numbers must be in network order. */
        struct nftnl_expr *swap = add(batch, "byteorder");
        nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_SREG, NFT_REG_1);
        nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_DREG, NFT_REG_1);
        nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_OP, NFT_BYTEORDER_HTON);
        nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_LEN, sizeof(uid_t));
        nftnl_expr_set_u32(swap, NFTNL_EXPR_BYTEORDER_SIZE, sizeof(uid_t));

        compare(batch, NFT_CMP_GTE, &(uint32_t) { htonl(first) }, sizeof(uid_t));
        compare(batch, NFT_CMP_LTE, &(uint32_t) { htonl(last) }, sizeof(uid_t));
}

static void match_own_destination(Batch *batch) {
        struct nftnl_expr *expression = add(batch, "fib");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_FIB_DREG, NFT_REG_1);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR);
        compare(batch, NFT_CMP_EQ, &(uint32_t) { RTN_LOCAL }, sizeof(uint32_t));
}

static void decide(Batch *batch, uint32_t verdict) {
        struct nftnl_expr *expression = add(batch, "immediate");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_VERDICT, verdict);
        end_rule(batch);
}

static void reject(Batch *batch) {
        struct nftnl_expr *expression = add(batch, "reject");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMPX_UNREACH);
        nftnl_expr_set_u8(expression, NFTNL_EXPR_REJECT_CODE, NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
        end_rule(batch);
}

static void load_value(Batch *batch, uint32_t target, const void *value, size_t size) {
        struct nftnl_expr *expression = add(batch, "immediate");

        nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DREG, target);
        nftnl_expr_set(expression, NFTNL_EXPR_IMM_DATA, value, (uint32_t) size);
}

static void hand_to_gateway(Batch *batch, uint8_t protocol) {
        match_meta(batch, NFT_META_L4PROTO, NFT_CMP_EQ, protocol);
        load_value(batch, NFT_REG_1, &(in_addr_t) { inet_addr(HOST_ADDRESS) }, sizeof(in_addr_t));
        load_value(batch, NFT_REG_2, &(uint16_t) { htons(GATEWAY_PORT) }, sizeof(uint16_t));

        struct nftnl_expr *expression = add(batch, "tproxy");
        nftnl_expr_set_u32(expression, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
        nftnl_expr_set_u32(expression, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
        decide(batch, NF_ACCEPT);
}

int filter_guest(struct mnl_socket *netfilter) {
        static const char tap[IFNAMSIZ] = JAIL_TAP;
        Batch batch = {};

        if (has_table(netfilter))
                return 0;

        begin_table(&batch, NF_INET_PRE_ROUTING, NF_DROP);
        load_meta(&batch, NFT_META_IIFNAME);
        compare(&batch, NFT_CMP_NEQ, tap, sizeof(tap));
        decide(&batch, NF_ACCEPT);

        match_meta(&batch, NFT_META_NFPROTO, NFT_CMP_NEQ, NFPROTO_IPV4);
        decide(&batch, NF_DROP);
        match_bytes(&batch, NFT_PAYLOAD_LL_HEADER, offsetof(struct ether_header, ether_shost), NFT_CMP_NEQ,
                    ether_aton(GUEST_MAC), ETH_ALEN);
        decide(&batch, NF_DROP);
        match_address(&batch, offsetof(struct iphdr, saddr), NFT_CMP_NEQ, GUEST_ADDRESS, sizeof(in_addr_t));
        decide(&batch, NF_DROP);

        /* The agent's answers to the host are not redirected. */
        match_address(&batch, offsetof(struct iphdr, daddr), NFT_CMP_EQ, HOST_ADDRESS, sizeof(in_addr_t));
        match_port(&batch, IPPROTO_TCP, offsetof(struct udphdr, source), AGENT_PORT);
        decide(&batch, NF_ACCEPT);

        hand_to_gateway(&batch, IPPROTO_TCP);
        hand_to_gateway(&batch, IPPROTO_UDP);
        match_meta(&batch, NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_ICMP);
        reject(&batch);
        return commit(netfilter, &batch);
}

static void bar_users(Batch *batch, uid_t first, uid_t last) {
        static const struct {
                const char *address;
                size_t size;
        } metadata[] = {
                { "169.254.0.0", 2 }, { "100.100.100.200", 4 }, { "168.63.129.16", 4 }, { "192.0.0.0", 3 }
        };

        match_users(batch, first, last);
        match_meta(batch, NFT_META_NFPROTO, NFT_CMP_NEQ, NFPROTO_IPV4);
        reject(batch);

        match_users(batch, first, last);
        match_own_destination(batch);
        reject(batch);

        for (size_t i = 0; i < ELEMENTSOF(metadata); i++) {
                match_users(batch, first, last);
                match_address(batch, offsetof(struct iphdr, daddr), NFT_CMP_EQ, metadata[i].address,
                              metadata[i].size);
                reject(batch);
        }
}

int filter_gateways(struct mnl_socket *netfilter, uid_t first, uid_t last) {
        static const uint8_t protocols[] = { IPPROTO_UDP, IPPROTO_TCP };
        Batch batch = {};

        if (has_table(netfilter))
                return 0;

        /* Nearly all of the node's packets end at the first rule. */
        begin_table(&batch, NF_INET_LOCAL_OUT, NF_ACCEPT);
        match_open_connection(&batch);
        decide(&batch, NF_ACCEPT);
        for (size_t i = 0; i < ELEMENTSOF(protocols); i++) {
                match_port(&batch, protocols[i], offsetof(struct udphdr, dest), DNS_PORT);
                decide(&batch, NF_ACCEPT);
        }

        bar_users(&batch, first, last);
        bar_users(&batch, WEBHOOKS_ID, WEBHOOKS_ID);
        return commit(netfilter, &batch);
}
