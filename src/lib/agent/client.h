/* client.h: the host's side of the agent protocol, for tasks. Whatever comes back is hostile input. */
#pragma once

#include <stdatomic.h>

#include "lib/agent/protocol.h"
#include "lib/base/clock.h"
#include "lib/base/fault.h"
#include "lib/base/json.h"
#include "lib/base/uuid.h"
#include "lib/task/budget.h"
#include "lib/task/task.h"

typedef struct AgentLink {
        int fd;
        Buffer input;
        size_t consumed; /* The size of the frame last handed out. */
        Charge input_charge;
        Charge reply_charge; /* For the tree that the caller makes of the last JSON frame. */

        Uuid node; /* Where the machine is. Empty for this node. */

        bool asks_to_keep;     /* Its requests ask the agent to keep the connection open. */
        const char *ready_for; /* What the last reply has said to that: a READY_FOR_ text, or NULL. */
        int64_t raw_left;      /* The raw bytes that are still to follow that reply. */

        /* Optional. Once it is true, agent_connect() and agent_receive() give up with -EINTR. */
        const atomic_bool *interrupt;

        /* Set by agent_watch_vmm(). */
        sd_event_source *vmm_watch;
        Task *task;
        bool vmm_has_exited;
} AgentLink;

#define AGENT_LINK_INIT { .fd = -EBADF }
void agent_link_done(AgentLink *link);
#define auto_agent_link auto_cleanup(agent_link_done)

/* A VMM that exits takes its guest's connections with it, and nothing closes them. After this call, the
 * current task's waits on the link end with -ESRCH when that happens. The link must then stay where it is. */
int agent_watch_vmm(AgentLink *link, int pidfd);

/* Connects to the agent of a machine. -ESRCH if the machine has no VM. A guest that is still booting refuses
 * or drops the attempt, so this keeps trying until the deadline. */
int agent_connect(AgentLink *link, const char *machine, usec_t deadline);

/* Adds the version, the token and the call's name to the arguments (which may be NULL) and sends them. */
int agent_send(AgentLink *link, const char *token, const char *call, const json_t *arguments,
               usec_t deadline);

/* Connects and sends. */
int agent_begin(AgentLink *link, const char *machine, const char *token, const char *call,
                const json_t *arguments, usec_t deadline);

/* Returns 1 and a frame, valid until the next call, or 0 if the task was woken before one had come.
 * -ENOBUFS if the task's account has no room for a large frame. */
int agent_poll(AgentLink *link, usec_t deadline, Frame *ret);

/* Waits for a JSON frame. If it reports an error, returns -EREMOTE with the reply all the same. */
int agent_receive(AgentLink *link, usec_t deadline, json_t **ret);

/* Connects, sends and receives. */
int agent_call(const char *machine, const char *token, const char *call, const json_t *arguments,
               usec_t deadline, json_t **ret);

/* Why a call failed, in words that can follow "the guest's agent". */
const char *agent_strerror(int error);

/* As frame_to_json(), but it notes whether the reply ends its call, and parks while a thread parses a large
 * one. */
json_t *agent_parse_reply(AgentLink *link, const Frame *frame);

/* Whether all that has come from the guest has been handed out. */
static inline bool agent_link_is_drained(const AgentLink *link) {
        return link->input.size == link->consumed;
}
