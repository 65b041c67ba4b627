/* wake.h: wake on access. Every use of a guest starts here: it restarts the sandbox's idle clock and, if the
 * sandbox is asleep and its idle policy allows, queues a wake and waits for it. */
#pragma once

#include "lib/service/sandbox/sandboxes.h"

typedef enum Use {
        USE_LOOK, /* Neither wakes the sandbox nor counts as access. */
        USE_ACCESS,
        USE_COMMAND, /* An access that also restarts the command clock. */
} Use;

/* Whether the sandbox runs, is not held, and has nothing queued that would interrupt its guest. */
bool sandbox_takes_calls(const Sandbox *sandbox);

/* The usual case, which mostly needs no trip to the database. Returns 1 if the sandbox takes calls and the
 * use is noted. With 0, nothing is noted, and the caller must go on with one of the functions below. */
int sandbox_use_at_once(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox);

/* Succeeds if the sandbox runs or is on its way there, and returns 1 if it had to queue a wake for that. A
 * transaction around the call keeps the sandbox's row lock. */
int sandbox_admit_use(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox);

/* The same, but it loads only what sandbox_load_for_guest() does. */
int sandbox_admit_guest_use(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox);

/* The same, and it waits until the sandbox takes calls. A look fails instead, unless the sandbox runs
 * already. */
int sandbox_await_running(Caller *caller, const Uuid *id, Use use, Sandbox *sandbox);

/* Fails if the sandbox is held for lack of storage, since a client can try again. A build cannot, so for its
 * sandboxes this succeeds, and the caller goes on waiting. */
int sandbox_check_hold(Caller *caller, const Sandbox *sandbox);

/* Fails with the reason sandbox_not_running, and says which verb would help. */
int refuse_not_running(Caller *caller, const Uuid *id, SandboxState state);

/* The same for the state that the sandbox's queue is taking it to. */
int refuse_by_destination(Caller *caller, const Sandbox *sandbox);
