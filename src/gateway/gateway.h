/* gateway.h: the state of space-gateway, the only way out of one sandbox.
 *
 * Trusts: space-egress, for its config. Neither the guest nor any server.
 * Invariant: a socket is connected to the outside only after gateway_judge(), or for the sandbox's own proxy
 * gateway_judge_proxy(), has allowed that very address, and whatever a new config forbids is cut before that
 * config is acknowledged. */
#pragma once

#include "lib/egress/gateway.h"
#include "lib/netpolicy/address.h"
#include "lib/netpolicy/config.h"
#include "lib/task/task.h"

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

        /* The link to space-egress. */
        Task *control_task;
        LIST_HEAD(, Exchange) waiting; /* For a rate limit's answer. */
        int64_t last_ticket;
        json_t *records; /* Not reported yet, by what they say. */
        Counters counters;
        bool is_ending;
} Gateway;

void gateway_init(Gateway *gateway);

/* The rules' verdict, unless the address is the node's own. */
Verdict gateway_judge(const Gateway *gateway, const Target *target);
Verdict gateway_judge_proxy(const Gateway *gateway, const Target *proxy);

/* An unconnected socket to the outside, with the organization's source address. */
int gateway_socket(const Gateway *gateway, int type);

/* Calls back once after the span. Arming a timer that is armed changes nothing. */
void timer_arm(sd_event_source **timer, usec_t span, sd_event_time_handler_t callback, void *userdata);
