/* guest_call.h: every call into a guest passes here. It restarts the idle clock, and wakes the sandbox if the
 * policy allows that. */
#pragma once

#include "lib/agent/client.h"
#include "lib/service/service.h"

/* A pause or a suspend may slip in behind the gate, and the guest would then never answer. So whoever waits
 * for the agent also watches the sandbox, and enters again when it changes, up to this many times. */
#define GUEST_CALL_TRIES_MAX 32

typedef enum Use {
        USE_LOOK, /* Neither wakes nor counts as access. */
        USE_ACCESS,
        USE_COMMAND,
} Use;

/* The state that a row of sandboxes will be in once its queue has run, or that it is leaving "running" for.
 */
const char *sandbox_destination(const json_t *sandbox);

/* Inside a transaction: succeeds if the sandbox runs or is on its way there, after queueing a wake if need
 * be. Otherwise fails with sandbox_not_running. */
int sandbox_admit_use(Caller *caller, const Uuid *sandbox, Use use, json_t **row);

/* Whether a row of sandboxes runs, with nothing queued that would stop it. */
bool sandbox_takes_calls(const json_t *sandbox);

/* Admits, and waits until the sandbox runs. A look does neither, and fails unless it runs already. */
int sandbox_await_running(Caller *caller, const Uuid *sandbox, Use use, json_t **row);

/* Fails if a row of sandboxes is held for lack of storage, since a client can try again. A build cannot, so
 * for its sandboxes this succeeds, and the caller goes on waiting. */
int sandbox_check_hold(Caller *caller, const json_t *sandbox);

/* Fails for a caller who has used up GUEST_CALL_TRIES_MAX. */
int refuse_restless(Caller *caller);

/* Fails with sandbox_not_running, for a sandbox in that state. */
int refuse_not_running(Caller *caller, const Uuid *sandbox, const char *state);

typedef struct GuestCall {
        const char *name;
        const json_t *arguments;
        usec_t timeout; /* For the reply. */
        AgentLink link;
        int64_t generation; /* Of the VM that the link leads to. */
        json_t *reply;
} GuestCall;

void guest_call_done(GuestCall *call);

/* Enters, sends the call and takes its first reply. The link stays open. */
int guest_call_begin(Caller *caller, const Uuid *sandbox, Use use, GuestCall *call, json_t **row);

/* Enters, and makes one call to the agent. The reply is hostile input. */
int guest_call(Caller *caller, const Uuid *sandbox, Use use, const char *name, const json_t *arguments,
               json_t **row, json_t **ret);

/* The same, as an access. Consumes the arguments; ret may be NULL. */
int guest_ask(Caller *caller, const Uuid *sandbox, const char *name, json_t *arguments, json_t **ret);

/* A time in a reply, as RFC 3339. */
json_t *guest_time(const json_t *reply, const char *key);

/* Fills in the fault for an error from the agent's client, and the agent's reply if it gave one. What the
 * guest refused for a reason that the caller can mend has that in the detail "reason". */
int guest_explain(Caller *caller, int error, const json_t *reply);
