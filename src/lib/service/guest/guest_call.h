/* guest_call.h: one call to a guest's agent, on whichever node the guest is. Every reply is hostile input. */
#pragma once

#include "lib/agent/client.h"
#include "lib/service/activity/guest_entries.h"
#include "lib/service/guest/wake.h"
#include "lib/task/socket_pool.h"

/* A pause or a suspend may slip in after the sandbox was found running, and the guest would then never
 * answer. So whoever waits for the agent also watches the sandbox, and starts over when it changes, up to
 * this many times. */
#define GUEST_CALL_TRIES_MAX 32

/* Fails for a caller who has used those tries up. */
int refuse_restless(Caller *caller);

/* Whether the sandbox, or the organization, may have one more open stream. */
bool stream_has_room(const Caller *caller, const char *owner);
/* Takes one of its streams, or fails. The owner's ID must outlive the entry. */
int stream_reserve(Caller *caller, const char *owner, Waiter *entry);

/* The VM that a connection leads to. */
typedef struct LinkTarget {
        Uuid sandbox;
        int64_t generation;
} LinkTarget;

/* Names a connection in the pool, which saves a call its socket from space-hostd, its handshake and its
 * process in the guest. The use is the agent itself, a helper that serves files, or a server on a port. */
Name link_name(const LinkTarget *target, const char *use);

/* Sends a call to the agent of a sandbox that runs, on a connection from the pool or else on a new one.
 * Returns an error of the agent's client. */
int guest_send(SocketPool *pool, AgentLink *link, const Sandbox *sandbox, const char *name,
               const json_t *arguments, usec_t deadline);

/* In place of agent_link_done(). If the call has ended and the agent waits for another, the pool gets the
 * connection. */
void guest_link_release(SocketPool *pool, AgentLink *link, const LinkTarget *target);

typedef struct GuestCall {
        const char *name;
        const json_t *arguments;
        usec_t timeout;      /* For the reply. */
        Execution execution; /* If it is not empty, the call is sent to no other. */
        AgentLink link;
        SocketPool *pool;
        LinkTarget target;

        /* For a call that turns its connection into a stream. If the pool has a connection with this use, no
         * call is sent, and that stream goes on. */
        const char *stream_use;
        bool resumes_stream;

        json_t *reply;
        bool was_sent;
        OpenEntry entry; /* In the activity record, until the call's data has ended. */
} GuestCall;

void guest_call_done(GuestCall *call);

/* Waits until the sandbox runs, sends the call and takes its first reply. The link stays open. */
int guest_call_begin(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox);

/* The same for a call that has only one reply, and so counts among the few that a sandbox serves at once. */
int guest_call_counted(Caller *caller, const Uuid *id, Use use, GuestCall *call, Sandbox *sandbox);

/* The same, for a caller that needs only the reply. */
int guest_call(Caller *caller, const Uuid *id, Use use, const char *name, const json_t *arguments,
               Sandbox *sandbox, json_t **ret);

/* The same, as an access. Consumes the arguments; ret may be NULL. */
int guest_ask(Caller *caller, const Uuid *id, const char *name, json_t *arguments, json_t **ret);

/* A time in a reply, as RFC 3339. */
json_t *guest_time(const json_t *reply, const char *key);

/* Fills in the fault for an error from the agent's client, and the agent's reply if it gave one. What the
 * guest refused for a reason that the caller can mend has that in the detail "reason". */
int guest_explain(Caller *caller, int error, const json_t *reply);
