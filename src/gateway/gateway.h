/* gateway.h: the state of space-gateway, the only way out of one sandbox.
 *
 * A gateway is a transparent proxy. nftables redirects all of a guest's TCP and UDP to sockets that the
 * gateway has inherited, and the gateway makes its own connections to the outside, where the policy allows
 * them. It also answers DNS, intercepts TLS, adds credentials to requests and masks them in responses, so
 * that the guest never sees a secret. Each sandbox has its own gateway process, in a jail.
 *
 *   control.c   the connection to space-egress, which sends the configuration and takes the log
 *   tcp/        a connection, called a flow, from its accept to its close; start at serve.c
 *   http/       the requests on a flow that carries HTTP/1 or HTTP/2
 *   dns/        the guest's resolver, and the gateway's own lookups
 *   udp.c       all other datagrams
 *
 * The rules themselves are in lib/netpolicy. The gateway trusts space-egress, and neither the guest nor any
 * server. Two things must always hold. A socket is connected to the outside only after gateway_judge(), or
 * gateway_judge_proxy() for the sandbox's own proxy, has allowed that very address. And whatever a new
 * configuration forbids is cut before the gateway acknowledges that configuration. */
#pragma once

#include "lib/egress/gateway.h"
#include "lib/netpolicy/address.h"
#include "lib/netpolicy/config.h"
#include "lib/task/task.h"

/* Stands for a rule in the denial of traffic that goes to such a name's address without giving the name. */
#define RULE_FOR_NAME "a rule that denies some requests to this address's name"

typedef struct Exchange Exchange;
typedef struct Flow Flow;
typedef struct Resolver Resolver;
typedef struct Tls Tls;

typedef struct Counters {
        int64_t tcp_active, udp_active;
        int64_t tcp_total, tcp_denied, bytes; /* Since the last report. */
} Counters;

typedef struct Gateway {
        Config *config; /* NULL until space-egress has sent one. */
        Resolver *resolver;
        Tls *tls;

        /* The flows' sockets have an edge-triggered set of their own, which is served in batches. */
        int epoll;
        TAILQ_HEAD(, Flow) flows, ready;
        sd_event_source *next_turn, *tidy_timer;
        bool will_tidy, has_woken;
        LIST_HEAD(, Mapping) mappings;

        /* The bytes that may still pass under a bandwidth limit. */
        int64_t allowance;
        usec_t refilled_at;
        sd_event_source *refill_timer;

        /* The connection to space-egress, and what waits to be sent over it. */
        Task *control_task;
        LIST_HEAD(, Exchange) waiting; /* Requests that wait for a rate limit's answer. */
        int64_t last_ticket;
        json_t *records;         /* Log records that are not reported yet, keyed by their text. */
        json_t *requests_logged; /* The keys of the allowed requests that are on record under this config. */
        Counters counters;
        bool is_ending;
} Gateway;

void gateway_init(Gateway *gateway);

/* These return the rules' verdict, but always deny the node's own addresses. */
Verdict gateway_judge(const Gateway *gateway, const Target *target);
Verdict gateway_judge_proxy(const Gateway *gateway, const Target *proxy);

/* Returns an unconnected socket to the outside, bound to the organization's source address if it has one. */
int gateway_socket(const Gateway *gateway, int type);

/* Calls back once after the span. Arming a timer that is armed changes nothing. */
void timer_arm(sd_event_source **timer, usec_t span, sd_event_time_handler_t callback, void *userdata);
