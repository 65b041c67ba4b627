/* gate.h: every call into a guest passes here. It restarts the idle clock, and wakes the sandbox if the
 * policy allows that. */
#pragma once

#include "api/service.h"

/* A pause or a suspend may slip in behind the gate, and the guest would then never answer. So whoever waits
 * for the agent also watches the sandbox, and enters again when it changes, up to this many times. */
#define GATE_ENTRIES_MAX 32

typedef enum Use {
        USE_LOOK, /* Neither wakes nor counts as access. */
        USE_ACCESS,
        USE_COMMAND,
} Use;

/* Inside a transaction: succeeds if the sandbox runs or is on its way there, after queueing a wake if need
 * be. Otherwise fails with sandbox_not_running. */
int gate_admit(Caller *caller, const Uuid *sandbox, Use use);

/* Admits, and waits until the sandbox runs. A look does neither, and fails unless it runs already. */
int gate_enter(Caller *caller, const Uuid *sandbox, Use use, json_t **row);

/* Fails for a caller who has used up GATE_ENTRIES_MAX. */
int gate_give_up(Caller *caller);

/* Fails with sandbox_not_running, for a sandbox in that state. */
int gate_refuse(Caller *caller, const Uuid *sandbox, const char *state);

/* Enters, and makes one call to the agent. The reply is hostile input. */
int gate_call(Caller *caller, const Uuid *sandbox, Use use, const char *name, const json_t *arguments,
              json_t **row, json_t **ret);

/* Fills in the fault for an error from the agent's client, and the agent's reply if it gave one. */
int gate_explain(Caller *caller, int error, const json_t *reply);
