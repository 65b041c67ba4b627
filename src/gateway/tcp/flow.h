/* flow.h: a flow, which is one TCP connection of the guest together with the one that the gateway makes for
 * it.
 *
 * Each flow has a task, which takes it from accept() to close() and does the steps that read best in order:
 * peeking, dialling and handshakes. Then the task sleeps, and the event loop calls the flow's pump whenever a
 * socket is ready. A pump is a function that moves what it can without waiting, which spares each request two
 * switches of stack. */
#pragma once

#include "gateway/tcp/stream.h"

/* How much of a flow the gateway looks at. Code compares these, so their order matters. */
typedef enum FlowMode {
        FLOW_UNDECIDED,       /* Not decided yet, or answered by the gateway itself. */
        FLOW_RAW,             /* Bytes of any protocol, passed on unread. */
        FLOW_TLS_PASSTHROUGH, /* TLS, of which only the hello is read. */
        FLOW_HTTP,            /* Plain HTTP, with each request checked. */
        FLOW_TLS_INTERCEPTED, /* HTTP inside TLS that the gateway terminates. */
} FlowMode;

typedef enum Pumped {
        PUMP_IDLE, /* There is nothing to do until the next event. */
        PUMP_MORE,
        PUMP_DONE,
} Pumped;

/* Moves what it can. Returns a Pumped, or -errno. */
typedef int (*Pump)(Flow *flow, void *userdata);

struct Flow {
        TAILQ_ENTRY(Flow) link, ready_link;
        Gateway *gateway;
        Task *task;
        Stream guest, server;

        Target target; /* The address is the guest's choice, unless the gateway has looked the name up. */
        bool is_resolved;
        Target proxy; /* The sandbox's SOCKS proxy. Its port is 0 unless the flow goes through that. */
        FlowMode mode;

        /* Whether a rule with methods or a path bears on the flow, and the requests that are under way. */
        bool judges_requests;
        LIST_HEAD(, Exchange) exchanges;

        /* If the rules did not need the first bytes, a copy is kept, since a later configuration may. */
        bool keeps_greeting;
        Buffer greeting;

        Pump pump;
        void *pump_userdata;
        int result;
        bool is_ready, is_cut, was_active;
};

/* Accepts connections, and runs the function for each in a task. If that fails, both sides are reset. */
int flows_start(Gateway *gateway, int (*serve)(Flow *flow));

/* Cuts the flows that the config no longer allows, and all of them if the way out has changed. */
void flows_review(Gateway *gateway, bool is_rerouted);
void flows_abort(Gateway *gateway);

/* Decides whether the target may be reached, and in the flow's mode. It notes in the flow whether its
 * requests must be judged too. */
Verdict flow_judge(Flow *flow);

/* The flow's protocol, as the network log names it. */
const char *flow_kind(const Flow *flow);

/* Gives its pump a turn, or wakes its task. */
void flow_schedule(Flow *flow);

/* Sends what is queued and waits for an event, in the flow's task. Returns -ECANCELED once the flow is
 * cut. */
int flow_wait(Flow *flow, usec_t deadline);

/* Hands the flow to a pump, and parks the flow's task until the pump is done. */
int flow_run(Flow *flow, Pump pump, void *userdata);
