/* flow.h: one TCP connection of the guest, and the one that is made for it.
 *
 * A task takes it from accept() to close(). While bytes are being carried that task sleeps, and the loop
 * calls a pump, which spares each request two switches of stack. */
#pragma once

#include "gateway/tcp/stream.h"

typedef enum Carriage {
        CARRY_NOTHING, /* Not decided yet, or answered by the gateway itself. */
        CARRY_BYTES,   /* Whatever they are. */
        CARRY_SEALED,  /* TLS, of which only the hello is read. */
        CARRY_HTTP,    /* Plain, with each request checked. */
        CARRY_OPENED,  /* HTTP inside terminated TLS. */
} Carriage;

typedef enum Pumped {
        PUMP_IDLE, /* Until the next event. */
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
        Target proxy; /* The sandbox's own. Its port is 0 unless the flow goes through it. */
        Carriage carriage;

        /* Where the rules had no use for the first bytes, they are kept unread, for rules that come later. */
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

/* Whether the target may be reached, and in the way that the flow is carried. */
Verdict flow_judge(const Flow *flow);

/* For the audit log. */
const char *flow_kind(const Flow *flow);

/* Gives its pump a turn, or wakes its task. */
void flow_schedule(Flow *flow);

/* From its task: sends what is queued, and waits for an event. -ECANCELED once the flow is cut. */
int flow_wait(Flow *flow, usec_t deadline);

/* From its task: pumps until the pump is done. */
int flow_run(Flow *flow, Pump pump, void *userdata);
